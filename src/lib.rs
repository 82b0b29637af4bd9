//! korch
