use korch_swarm::executor::{Part, TaskOutcome};
use korch_swarm::{FnAgent, Swarm};
use serde_json::json;

use super::*;

/// A job as format 1 stored it, with the tasks of so many items out at the time 1000.
fn with_items(count: usize) -> (Job, Vec<Task>) {
    let swarm = Swarm::builder().add(FnAgent::new("each", async |_| Ok(0))).build().unwrap();
    let (graph, id) = (swarm.team().graph(), Digest::default());
    let stored = json!({
        "ticket": {"run": "r", "id": id, "version": id, "since": 0},
        "queue": "q", "graph": graph, "concurrency": count, "progress": Progress::new(graph, count),
        "signals": 0, "given_up": null, "void": false,
    });
    let mut job = Job::read(&stored.to_string()).unwrap();
    job.advance(1000);
    let whole = job.next_task().unwrap();
    job.take(whole, TaskReport(Verdict::Ended(TaskEnd::Reached(TaskOutcome::Split(count)))));
    let tasks = ready(&mut job);
    (job, tasks)
}

fn ready(job: &mut Job) -> Vec<Task> {
    std::iter::from_fn(|| job.next_task()).collect()
}

fn sleeps(until: u64, now: u64) -> TaskReport {
    let wait = Wait { wakes_at: Some(until), ends_at: Some(until), ..Wait::default() };
    TaskReport(Verdict::Waiting { wait, now })
}

fn awaits(name: usize) -> TaskReport {
    let until = Some(1_800_000_000_000);
    let wait = Wait { wakes_at: until, ends_at: until, signals: [Digest::of(&name)].into() };
    TaskReport(Verdict::Waiting { wait, now: 1000 })
}

fn signal(name: usize) -> News {
    let signalled = [Digest::of(&name)].into();
    News { decided: Ok(Vec::new()), inbox_read: 0, signalled, is_void: false }
}

#[test]
fn a_signal_wakes_only_its_own_task_even_while_that_is_out_and_many_fit_a_payload() {
    let (mut job, tasks) = with_items(20_000);
    job.take_news(signal(3));
    for (name, task) in tasks.into_iter().enumerate() {
        job.take(task, awaits(name));
    }
    let stored = job.handover().unwrap().job;
    assert!(stored.len() < 2 << 20, "{}", stored.len());
    let mut job = Job::read(&stored).unwrap();
    for name in [7, 99_999, 7] {
        job.take_news(signal(name));
    }
    let parts: Vec<_> = ready(&mut job).iter().map(|task| task.part).collect();
    assert_eq!(parts, [Part::Item(3), Part::Item(7)]);
}

#[test]
fn a_worker_whose_clock_is_behind_is_tried_again_later() {
    for (workers_time, retry) in [(90_000, 110_000), (99_999, 100_250), (0, 130_000)] {
        let (mut job, mut tasks) = with_items(1);
        job.take(tasks.remove(0), sleeps(100_000, 1000));
        assert_eq!((job.next_timer(), job.is_waiting()), (Some(100_000), false));
        job.advance(99_999);
        assert!(job.is_waiting() && job.next_task().is_none());
        job.advance(100_000);
        let task = job.next_task().unwrap();
        job.take(task, sleeps(100_000, workers_time));
        job.advance(100_001);
        assert!(job.is_waiting() && job.next_task().is_none());
        assert_eq!(job.next_timer(), Some(retry));
    }
}

#[test]
fn a_sleeping_job_gives_no_task_before_its_run_is_reopened() {
    for is_void in [false, true] {
        let (mut job, mut tasks) = with_items(1);
        job.take(tasks.remove(0), sleeps(100_000, 1000));
        job.is_asleep = true;
        assert!(!job.advance(2000) && job.is_waiting());
        assert!(job.advance(100_000) && job.news_request().reopens && job.next_task().is_none());
        job.take_news(News { is_void, ..signal(0) });
        assert!(!job.advance(100_000));
        assert_eq!(job.next_task().is_none(), is_void);
    }
}
