//! Model providers as korch gateways.
