//! The vocabulary of korch: messages, connectors, the registry and model gateways.
