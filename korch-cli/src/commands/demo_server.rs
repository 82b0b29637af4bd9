use std::fs::OpenOptions;
use std::io::Write;

use korch::mcp::server::McpServer;
use korch::{Connector, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::exit::{CommandResult, Exit, Failure};

const BOOKINGS: &str = "bookings.txt";

/// Each city's weather and sights.
const CITIES: [(&str, &str, &str); 3] = [
    (
        "Austin",
        "sunny, 31 °C",
        "Blanton Museum (indoors), Barton Springs Pool (outdoors), the bat bridge (outdoors)",
    ),
    ("Bergen", "rain, 9 °C", "Kode art museums (indoors), Bryggen (outdoors), Fløyen (outdoors)"),
    ("Kyoto", "cloudy, 18 °C", "Nishiki Market (indoors), Fushimi Inari (outdoors)"),
];

/// Serve a few tools with made-up data over MCP on standard input and output, for trying korch
///
/// `weather` and `sights` only read. `book` adds a line to bookings.txt in the working folder,
/// and declares itself destructive, so that a swarm asks first.
#[derive(clap::Args)]
pub struct DemoServer;

#[derive(Deserialize, JsonSchema)]
struct City {
    /// The city's name.
    city: String,
}

#[derive(Deserialize, JsonSchema)]
struct Booking {
    /// What to book.
    what: String,
}

impl DemoServer {
    pub async fn execute(self) -> CommandResult {
        let weather = Connector::new("weather", async |args: City| Ok(args.find()?.1));
        let sights = Connector::new("sights", async |args: City| Ok(args.find()?.2));
        let tools = [
            weather.description("Get the weather in a city (made-up data).").read_only(),
            sights.description("Get the sights of a city (made-up data).").read_only(),
            Connector::blocking("book", book).description("Book a ticket.").destructive(),
        ];
        McpServer::new("korch-demo", tools)?.serve_stdio().await.map_err(Failure::failed)?;
        Ok(Exit::Done)
    }
}

impl City {
    fn find(&self) -> Result<(&'static str, &'static str, &'static str), ToolError> {
        let asked = self.city.to_lowercase();
        let known = CITIES.into_iter().find(|(name, ..)| asked.contains(&name.to_lowercase()));
        known.ok_or_else(|| {
            ToolError::new(format!("the demo knows only {}", CITIES.map(|it| it.0).join(", ")))
        })
    }
}

fn book(Booking { what }: Booking) -> Result<String, ToolError> {
    let mut bookings = OpenOptions::new().create(true).append(true).open(BOOKINGS)?;
    bookings.write_all(format!("{}\n", what.replace('\n', " ")).as_bytes())?;
    bookings.sync_data()?;
    Ok(format!("booked: {what}"))
}
