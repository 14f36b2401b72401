//! From a density to draws that can be trusted. Knows nothing of the compiler.
