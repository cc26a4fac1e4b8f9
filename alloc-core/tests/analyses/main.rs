//! Seeded tests of the analyses against brute-force definitions.

mod fixtures;
mod interference;
mod liveness;
mod loops;
mod split;
