//! Finding runs by their labels.

use super::fixtures::*;
use crate::status::Status;
use crate::store::{RunQuery, Store};

fn with(name: &str, value: &str) -> RunQuery {
    RunQuery::default().label(name, value)
}

pub async fn are_found_as_they_stand_now(one: &dyn Store, other: &dyn Store) -> Checked {
    let long = &long_text();
    let lease = one.create("r", job_with([labelled("user", "ann"), labelled("ab", "c")])).await?;
    assert_eq!(listed(other, with("user", "ann")).await?, ["r"]);
    lease.append(vec![labelled("user", "bob"), labelled(long, long), labelled("", "")]).await?;
    assert_eq!(listed(other, with("user", "bob").label(long, long).label("", "")).await?, ["r"]);
    other.deliver("r", labelled("user", "nul \0")).await?;
    assert_eq!(listed(one, with("user", "nul \0")).await?, ["r"]);
    let near_misses = [("user", "ann"), ("user", "bob"), ("user", "nul \u{1}0"), ("a", "bc")];
    for (name, value) in near_misses {
        assert_eq!(one.list(&with(name, value)).await?, [], "{name} {value}");
    }
    assert_eq!(one.list(&RunQuery::default().thread("")).await?, []);
    other.deliver("r", labelled("user", "ann")).await?;
    other.deliver("r", labelled("user", "ann")).await?;
    assert_eq!(listed(one, with("user", "ann").label("ab", "c")).await?, ["r"]);

    lease.release().await;
    other.delete(&["r".into()]).await?;
    add(one, "r", job()).await?;
    assert_eq!(one.list(&with("user", "ann")).await?, []);
    Ok(())
}

pub async fn combine_with_every_other_condition(one: &dyn Store, other: &dyn Store) -> Checked {
    let mut held = Vec::new();
    for number in 0..42_usize {
        let after = number.checked_sub(2).map(|earlier| format!("r{earlier}"));
        let mut records = turn(&format!("t{}", number % 2), after.as_deref());
        records.extend([labelled("file", "all"), labelled("user", &(number % 3).to_string())]);
        records.extend(match number % 7 {
            0 => vec![],
            1 | 2 => vec![opened()],
            3 => vec![opened(), stopped(Status::Interrupted)],
            4 => vec![opened(), paused("p"), stopped(Status::Paused), decided("p")],
            _ => vec![opened(), stopped(Status::Completed)],
        });
        let lease = one.create(&format!("r{number}"), records).await?;
        if number % 7 == 1 { held.push(lease) } else { lease.release().await }
    }

    let all = other.list(&RunQuery::default()).await?;
    let file = || with("file", "all");
    let indexed = [file(), file().label("user", "1"), file().thread("t0").label("user", "2")];
    for query in indexed {
        let mut queries = Status::ALL.map(|status| query.clone().status(status)).to_vec();
        queries.extend([query.clone().due_by(u64::MAX), query.clone().search("R2"), query]);
        for query in queries {
            let expected: Vec<_> = all.iter().filter(|run| query.matches(run)).cloned().collect();
            assert_eq!(other.list(&query).await?, expected, "{query:?}");
            if let [first, rest @ ..] = &expected[..] {
                let page = query.before(first.run_id.as_str()).limit(2);
                assert_eq!(other.list(&page).await?, rest[..rest.len().min(2)], "{page:?}");
            }
        }
    }
    Ok(())
}
