//! The tools of a pretend shop, for the examples that need something to read and something to change.

use korch::prelude::*;

/// Look up an order by its number.
#[derive(Deserialize, JsonSchema)]
struct Lookup {
    order: u32,
}

/// Refund part or all of an order.
#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: u32,
    /// The amount, in cents.
    cents: u32,
}

/// `lookup_order`, which only reads, and `refund`, which asks for approval because it is destructive.
pub fn tools() -> Vec<Connector> {
    let lookup = Connector::new("lookup_order", |Lookup { order }| async move {
        match order {
            1042 => Ok(json!({"item": "kettle", "cents": 4900, "times_charged": 2})),
            _ => Err(ToolError::new(format!("there is no order {order}"))),
        }
    });
    let refund = Connector::new("refund", |Refund { order, cents }| async move {
        Ok(format!("refunded {cents} cents of order {order}"))
    });
    vec![lookup.read_only(), refund.destructive()]
}
