//! The results as CI systems read them.

use std::io::{self, Write};

use korch_core::visible;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::results::{CaseScore, Results};

/// XML has no way at all to write control characters, nor these two.
fn legal(text: &str) -> String {
    visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn seconds(ms: u64) -> String {
    format!("{:.3}", ms as f64 / 1000.0)
}

impl Results {
    /// Writes JUnit XML, with a test for each case. Those of the other swarm are left out, since
    /// its failures are not to fail a build.
    ///
    /// # Errors
    /// The writer's.
    pub fn write_junit(&self, writer: impl Write) -> io::Result<()> {
        let (cases, suite) = (&self.scores.cases, legal(&self.scores.swarm));
        let failed = cases.iter().filter(|case| case.passed < case.runs).count();
        let (tests, failed, time) =
            (cases.len().to_string(), failed.to_string(), seconds(self.scores.ms));
        let totals = [
            ("name", &*suite),
            ("tests", &tests),
            ("failures", &failed),
            ("errors", "0"),
            ("time", &time),
        ];
        let mut xml = Writer::new_with_indent(writer, ' ', 2);
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
            let element = xml.create_element("testsuite").with_attributes(totals);
            element.write_inner_content(|xml| {
                cases.iter().try_for_each(|it| write_case(xml, &suite, it))
            })?;
            Ok(())
        })?;
        xml.get_mut().flush()
    }
}

fn write_case(xml: &mut Writer<impl Write>, suite: &str, case: &CaseScore) -> io::Result<()> {
    let (name, time) = (legal(&case.name), seconds(case.ms()));
    let attributes = [("name", &*name), ("classname", suite), ("time", &time)];
    let element = xml.create_element("testcase").with_attributes(attributes);
    let failures = case.tries.iter().flat_map(|it| it.failures.iter().map(|why| (&it.run_id, why)));
    let Some((_, first)) = failures.clone().next() else { return element.write_empty().map(drop) };
    let details: Vec<_> = failures.map(|(run, why)| format!("run {run}: {}", legal(why))).collect();
    element.write_inner_content(|xml| {
        let failure = xml.create_element("failure").with_attribute(("message", &*legal(first)));
        failure.write_text_content(BytesText::new(&details.join("\n"))).map(drop)
    })?;
    Ok(())
}
