//! Korch swarms on Temporal.
