//! Counts, schedules and histograms.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tlsload::load::pace::{Arrivals, Sleeps, Spacing};
use tlsload::load::timeline::{NEVER, Timeline};

use crate::support::{RESPONSE, Run, Server, Setup, run};

#[test]
fn totals_reconcile_with_the_server_and_the_window_with_itself() {
    let server = Server::tls(&Setup::default());
    let run =
        run(&server, "--threads 3 --connections 7 --warmup 200ms --duration 1s --interval 100ms");
    let total = run.assert_clean().count("/total/started");
    assert_eq!(
        [run.count("/total/handshakes"), run.count("/total/requests"), server.served()],
        [total; 3]
    );
    assert_eq!(run.count("/total/peak_open"), 7);

    let window = &run.result["window"];
    let intervals = window["intervals"].as_array().unwrap();
    let handshakes = intervals.iter().map(|count| count.as_u64().unwrap()).sum::<u64>();
    assert_eq!((intervals.len(), &window["seconds"]), (10, &Value::from(1.0)));
    assert!((1..total).contains(&handshakes));
    assert_eq!(
        [run.count("/window/handshakes"), run.histogram("latency_us").len()],
        [handshakes; 2]
    );
    let busy: f64 = window["thread_busy"].as_array().unwrap().iter().flat_map(Value::as_f64).sum();
    assert!(busy > 0.0 && (busy * 1e6 - run.count("/window/cpu_us") as f64).abs() < 2.0);
    assert!(window["missed"].is_null() && run.result["histograms"]["wait_us"].is_null());
}

#[test]
fn a_count_is_exact_however_it_divides_among_threads() {
    let server = Server::tls(&Setup::default());
    let run = run(&server, "--count 50 --threads 3");
    assert_eq!([run.assert_clean().count("/window/handshakes"), server.served()], [50; 2]);
}

#[test]
fn batched_wake_ups_count_everything_and_report_no_latency() {
    let server = Server::tls(&Setup::default());
    let run = run(&server, "--count 300 --connections 16 --batch-wakeups");
    assert_eq!([run.assert_clean().count("/total/requests"), server.served()], [300; 2]);
    assert!(run.result["histograms"]["latency_us"].is_null() && run.result["latency_us"].is_null());
}

#[test]
fn every_pair_of_source_and_target_is_used() {
    let setup = Setup::default();
    let servers = [Server::tls(&setup), Server::tls(&setup)];
    let second = format!("--target localhost:{}", servers[1].address.port());
    run(
        &servers[0],
        &format!("{second} --source-addresses 127.0.0.2,127.0.0.3 --count 40 --connections 1"),
    )
    .assert_clean();
    for server in &servers {
        let from =
            |source: &str| server.peers().iter().filter(|it| it.ip().to_string() == source).count();
        assert_eq!([from("127.0.0.2"), from("127.0.0.3")], [10; 2]);
        assert!(server.peers().iter().map(|peer| peer.port()).collect::<BTreeSet<_>>().len() > 2);
    }
}

#[test]
fn an_open_loop_times_a_blocked_arrival_from_its_schedule() {
    // One connection at a time, each held for 100 ms, serves at most a tenth of the arrivals.
    let server = Server::answering(&Setup::default(), |stream| {
        std::thread::sleep(Duration::from_millis(100));
        stream.write_all(RESPONSE)
    });
    let run = run(&server, "--rate 100 --connections 1 --warmup 0 --duration 1s");
    let started = run.assert_clean().count("/total/started");
    assert_eq!([run.count("/window/scheduled"), run.count("/window/missed") + started], [100; 2]);
    assert!((2..=11).contains(&started));

    let [latency, wait, service] =
        ["latency_us", "wait_us", "service_us"].map(|it| run.histogram(it));
    assert_eq!([latency.len(), wait.len(), service.len()], [started; 3]);
    assert!(wait.max() >= (started - 1) * 90_000 && latency.max() >= wait.max());
    assert!((latency.mean() - wait.mean() - service.mean()).abs() < latency.mean() / 100.0);
}

#[test]
fn an_open_loop_schedules_its_rate_over_all_threads() {
    let run =
        run(&Server::tls(&Setup::default()), "--rate 90 --threads 4 --warmup 105ms --duration 1s");
    assert_eq!(
        (run.assert_clean().count("/window/scheduled"), &run.result["mode"]),
        (90, &"open".into())
    );
}

fn gaps_ns(mut arrivals: Arrivals) -> Vec<f64> {
    let gap = |_| {
        let earlier = arrivals.due();
        arrivals.advance();
        (arrivals.due() - earlier) as f64
    };
    (0..100_000).map(gap).collect()
}

#[test]
fn constant_arrivals_do_not_drift_and_threads_take_turns() {
    let thread = |index| Arrivals::new(Spacing::Constant, 3e7, index, 2, 0);
    assert_eq!([thread(0).due(), thread(1).due()], [0, 33]);
    assert!((gaps_ns(thread(0)).iter().sum::<f64>() - 1e5 * 2e9 / 3e7).abs() < 2.0);
}

#[test]
fn poisson_gaps_are_exponential_and_follow_the_seed() {
    let gaps = |seed| gaps_ns(Arrivals::new(Spacing::Poisson, 1000.0, 0, 1, seed));
    let share_over = |ns| gaps(1).iter().filter(|&&gap| gap > ns).count() as f64 / 1e5;
    assert!((share_over(1e6) - (-1.0_f64).exp()).abs() < 0.005);
    assert!((share_over(3e6) - (-3.0_f64).exp()).abs() < 0.003);
    assert!(gaps(1) == gaps(1) && gaps(1) != gaps(2));
}

#[test]
fn a_sleep_is_shorter_than_the_servers_backlog_and_ends_before_the_window_does() {
    const MS: u64 = 1_000_000;
    let mut sleeps = Sleeps::default();
    assert_eq!(sleeps.length_ns(100, 0, u64::MAX), None);
    (1..50).for_each(|turn| sleeps.observe(turn * 20 * MS, turn * 20));
    assert!((MS..6 * MS).contains(&sleeps.length_ns(6, 0, u64::MAX).unwrap()));
    assert!(sleeps.length_ns(1000, 0, 4 * MS).unwrap() < 4 * MS);
    assert_eq!(sleeps.length_ns(0, 0, u64::MAX), None);
    assert_eq!(sleeps.length_ns(6, 3 * MS, u64::MAX), None, "the client itself took that long");
}

#[test]
fn intervals_are_counted_from_the_origin_and_then_from_the_window() {
    let timeline = Timeline::default();
    timeline.set_window(130, Duration::from_nanos(70));
    let edge = |time| timeline.next_edge(time, 10, Duration::from_nanos(50));
    assert_eq!([10, 60, 115, 130, 185, 200].map(edge), [60, 110, 130, 180, 200, NEVER]);
}

#[test]
fn the_floor_moves_exactly_the_bytes_of_its_shape() {
    let floor = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tlsload"));
        command.args(["--floor", "200,9000,150,100"]);
        command
    };
    let mut server = floor();
    server.args(["--serve-floor", "100us"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = server.spawn().unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let listening: Value = serde_json::from_str(&line).unwrap();
    let address = listening["address"].as_str().unwrap();
    let run = Run::from(floor().args(["--count", "100", "--target", address]).output().unwrap());
    assert!(server.wait().unwrap().success());
    run.assert_clean();
    assert_eq!(
        [run.count("/window/bytes_sent"), run.count("/window/bytes_received")],
        [35_000, 910_000]
    );
}
