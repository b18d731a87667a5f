//! Robots as agent tools, in simulation and on a servo bus.
