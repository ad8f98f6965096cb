//! A stated share of resumed sessions, as the server sees it too.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustls::HandshakeKind;
use support::algorithms::{Group, Scheme, Suite};
use tlsload::fraction::Fraction;

use crate::support::{RESPONSE, Server, Setup, run};

fn ticketing() -> Setup {
    Setup { tickets: 1, stateless: true, ..Setup::default() }
}

/// A server, and its own count of resumed sessions.
fn counting(setup: &Setup) -> (Server, impl Fn() -> u64 + use<>) {
    let resumed = Arc::new(AtomicU64::new(0));
    let shared = resumed.clone();
    let server = Server::answering(setup, move |stream| {
        let kind = stream.conn.handshake_kind();
        shared.fetch_add((kind == Some(HandshakeKind::Resumed)).into(), SeqCst);
        stream.write_all(RESPONSE)
    });
    (server, move || resumed.load(SeqCst))
}

#[test]
fn a_share_is_never_more_than_one_turn_behind() {
    for percent in 0..=100 {
        let (mut share, mut picked) = (Fraction::new(f64::from(percent) / 100.0), 0);
        for turns in 1..=1000 {
            picked += u32::from(share.turn(share.is_due()));
            assert_eq!(picked, turns * percent / 100);
        }
    }
}

#[test]
fn the_share_is_exact_with_every_group_and_cipher_and_with_real_keys() {
    for (group, cipher) in [
        (Group::X25519, Suite::ChaCha20Poly1305),
        (Group::X25519MlKem768, Suite::Aes256Gcm),
        (Group::MlKem768, Suite::Aes128Gcm),
    ] {
        for (sampling, verified) in
            [("--sample-every 4000000000 --seed 1", 1), ("--verify all", 20)]
        {
            let (server, resumed) = counting(&Setup { group, cipher, ..ticketing() });
            let asked = format!("--group {group} --cipher {cipher} {sampling}");
            let run = run(&server, &format!("{asked} --resumed 0.75 --count 20"));
            assert_eq!([run.assert_clean().count("/total/resumed"), resumed()], [15; 2]);
            assert_eq!(
                [run.count("/window/resumed"), run.count("/total/verified")],
                [15, verified]
            );
            assert_eq!(run.count("/total/handshakes"), 20);
        }
    }
}

#[test]
fn to_resume_all_takes_one_full_handshake_a_thread() {
    let (server, resumed) = counting(&ticketing());
    let run = run(&server, "--resumed 1 --count 60 --threads 2");
    assert_eq!([run.assert_clean().count("/total/resumed"), resumed()], [58; 2]);
}

#[test]
fn each_server_gets_its_own_share_and_its_own_tickets() {
    let setup = ticketing();
    let ((first, at_first), (second, at_second)) = (counting(&setup), counting(&setup));
    run(&first, &format!("--target {} --resumed 0.5 --count 40", second.address)).assert_clean();
    assert_eq!([at_first(), at_second()], [10; 2]);
}

#[test]
fn resumed_sessions_are_a_part_of_each_interval() {
    let (server, _) = counting(&ticketing());
    let run = run(&server, "--resumed 0.5 --count 100 --connections 1 --interval 5ms");
    let counts = |name| -> Vec<u64> {
        serde_json::from_value(run.assert_clean().result["window"][name].clone()).unwrap()
    };
    let (all, resumed) = (counts("intervals"), counts("resumed_intervals"));
    assert_eq!((resumed.len(), resumed.iter().sum::<u64>()), (all.len(), 50));
    assert!(all.iter().zip(resumed).all(|(all, resumed)| all.abs_diff(2 * resumed) <= 2));
}

#[test]
fn a_server_that_takes_a_ticket_once_is_found_out_unless_tlsload_is_told() {
    for (flag, declines) in [("", 1..=4), ("--single-use-tickets", 0..=0)] {
        let (server, resumed) = counting(&Setup { stateless: false, ..ticketing() });
        let run = run(&server, &format!("--resumed 0.9 --count 100 --connections 4 {flag}"));
        assert!(declines.contains(&run.assert_clean().count("/total/declined")), "{run}");
        assert_eq!(run.count("/total/resumed"), resumed());
        assert!((85..=90).contains(&resumed()), "{run}");
    }
}

#[test]
fn a_pool_whose_nodes_take_turns_with_their_own_ticket_keys_resumes_its_share() {
    let pool = Server::pool(&[ticketing(), ticketing()]);
    let run = run(&pool, "--resumed 0.2 --count 200 --connections 1");
    assert!(run.assert_clean().count("/total/declined") > 0);
    assert!((30..=40).contains(&run.count("/total/resumed")), "{run}");
}

#[test]
fn a_server_that_takes_none_of_its_tickets_fails_the_run() {
    let pool = Server::pool(&std::array::from_fn::<_, 12, _>(|_| ticketing()));
    let run = run(&pool, "--resumed 1 --count 12 --connections 1");
    assert!(run.status == 1 && run.stderr.contains("declined every ticket"), "{run}");
}

#[test]
fn full_and_resumed_handshakes_have_their_bytes_and_latency_apart() {
    let setup = Setup { tickets: 1, stateless: true, ..Setup::signing(Scheme::MlDsa65, u64::MAX) };
    let server = Server::tls(&setup);
    let plain = run(&server, "--signature mldsa65 --count 1");
    let mixed = run(&server, "--signature mldsa65 --count 10 --resumed 0.7");
    assert_eq!(mixed.assert_clean().result["handshake_bytes"], plain.result["handshake_bytes"]);
    assert!(mixed.count("/resumed_handshake_bytes/received") < 400);
    let names = ["latency_us", "full_latency_us", "resumed_latency_us"];
    assert_eq!(names.map(|it| mixed.histogram(it).len()), [10, 3, 7]);
    assert!(plain.result["histograms"]["full_latency_us"].is_null());
}

#[test]
fn a_server_that_gives_no_tickets_fails_the_run() {
    let run = run(&Server::tls(&Setup::default()), "--resumed 0.5 --count 10");
    assert_eq!((run.status, run.count("/total/resumed")), (1, 0));
    assert_eq!(run.count("/total/errors/no-ticket"), 5, "{run}");
}

#[test]
fn a_ticket_near_the_end_of_its_lifetime_is_not_offered() {
    // The server announces one second, and would take its tickets for much longer.
    let tamper = Arc::new(|message: &mut Vec<u8>| {
        if message[0] == 4 {
            message[4..8].copy_from_slice(&1_u32.to_be_bytes());
        }
    });
    let server = Server::answering(&Setup { tamper, ..ticketing() }, |stream| {
        stream.write_all(&RESPONSE[..1])?;
        std::thread::sleep(std::time::Duration::from_millis(1200));
        stream.write_all(&RESPONSE[1..])
    });
    let run = run(&server, "--resumed 1 --count 2 --connections 1");
    assert_eq!(run.assert_clean().count("/total/resumed"), 0);
}

#[test]
fn signatures_are_still_verified_in_a_run_that_resumes() {
    for signature in [Scheme::EcdsaP256, Scheme::MlDsa65] {
        let setup = Setup { tickets: 1, stateless: true, ..Setup::signing(signature, 2) };
        let asked = format!("--signature {signature} --verify all");
        let run = run(&Server::tls(&setup), &format!("{asked} --resumed 0.5 --count 10"));
        assert_eq!((run.status, run.count("/total/errors/bad-signature")), (1, 3), "{run}");
        assert_eq!(run.count("/total/resumed"), 5);
    }
}
