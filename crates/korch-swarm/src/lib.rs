//! Agents, their schedule and their journal: the korch runtime.
