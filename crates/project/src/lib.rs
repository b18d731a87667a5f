//! Agent projects: export and import.
