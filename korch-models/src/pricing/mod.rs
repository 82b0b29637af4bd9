//! What a reply costs: what its provider says, else by the config's price, else by the table.

#[cfg(feature = "prices")]
mod table;

use korch_core::{Price, Usage};

use crate::{ModelConfig, Provider};

/// What a provider said of one response that bears on its cost.
#[derive(Default)]
pub(crate) struct Bill {
    pub usage: Usage,
    pub web_searches: u64,
    pub service_tier: Option<String>,
    /// In dollars.
    pub reported_cost: Option<f64>,
}

/// The price and the context window of one model.
pub(crate) struct Pricing {
    own: Option<Price>,
    reports_cost: bool,
    #[cfg(feature = "prices")]
    table: table::Lookup,
}

impl Pricing {
    pub fn new(config: &ModelConfig) -> Self {
        Self {
            own: config.price,
            reports_cost: config.is_at(Provider::OpenRouter),
            #[cfg(feature = "prices")]
            table: table::Lookup::new(config),
        }
    }

    /// Whether every reply should have a cost.
    pub fn is_known(&self) -> bool {
        self.own.is_some()
            || self.reports_cost
            || self.listed_cost(&Bill::default(), None).is_some()
    }

    /// The cost of a response from this model, if that can be told.
    pub fn cost(&self, bill: &Bill, response_model: Option<&str>) -> Option<f64> {
        let computed = || {
            let by_own_price = self.own.map(|price| price.cost(&bill.usage));
            by_own_price.or_else(|| self.listed_cost(bill, response_model))
        };
        bill.reported_cost.or_else(|| (bill.usage.total_tokens() > 0).then(computed)?)
    }
}

#[cfg(feature = "prices")]
impl Pricing {
    fn listed_cost(&self, bill: &Bill, response_model: Option<&str>) -> Option<f64> {
        self.table.cost(bill, response_model)
    }

    pub fn context_window(&self) -> Option<u64> {
        self.table.context_window()
    }
}

#[cfg(not(feature = "prices"))]
impl Pricing {
    fn listed_cost(&self, _: &Bill, _: Option<&str>) -> Option<f64> {
        None
    }

    pub fn context_window(&self) -> Option<u64> {
        None
    }
}
