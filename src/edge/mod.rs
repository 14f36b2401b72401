//! The only layer that touches files and the terminal.
