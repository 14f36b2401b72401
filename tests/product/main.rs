//! Tests of the whole product, in one binary so that it links once.

mod function_reference;
mod scalars;

mod commands;
mod densities;
mod funnels;
mod intractable;
mod language;
mod layers;
mod matrices;
mod samplers;
mod selector;
mod verdicts;
