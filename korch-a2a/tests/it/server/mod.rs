//! A served swarm, as a client sees its JSON.

pub mod desk;
mod inputs;
mod pauses;
mod streams;
mod tasks;
