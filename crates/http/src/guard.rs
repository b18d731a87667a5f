//! Keeps requests that a model chose away from private addresses.
