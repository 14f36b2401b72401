//! Tests of the whole product, in one binary so that it links once.

mod densities;
mod layers;
mod selector;
