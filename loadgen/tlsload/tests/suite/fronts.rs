//! What TLS and HTTP allow a server to do, and what real fronts do, on both paths.

use std::io::Write;
use std::sync::{Arc, Mutex};

use rustls::pki_types::alg_id;
use rustls::sign::CertifiedKey;
use tlsload::failure::Cause;
use tlsload::tls::leaf::{Leaves, rsa_bits};

use crate::support::{RESPONSE, Run, Server, Setup, certificate, der, run};

#[track_caller]
fn on_both_paths(server: &Server, arguments: &str) -> [Run; 2] {
    ["--sample-every 4000000000 --seed 1", "--verify all"].map(|sampling| {
        let run = run(server, &format!("--count 4 {sampling} {arguments}"));
        assert_eq!(run.assert_clean().count("/total/completed"), 4);
        assert_eq!(run.count("/total/cut_short"), 0);
        run
    })
}

#[test]
fn the_name_is_sent_in_the_hello() {
    let names = Arc::new(Mutex::new(Vec::new()));
    let seen = names.clone();
    let server = Server::answering(&Setup::default(), move |stream| {
        seen.lock().unwrap().push(stream.conn.server_name().map(str::to_owned));
        stream.write_all(RESPONSE)
    });
    on_both_paths(&server, "--server-name shop.example");
    assert_eq!(*names.lock().unwrap(), vec![Some("shop.example".into()); 8]);
}

#[test]
fn records_may_be_padded() {
    let setup = Setup { padding: 300, largest_record: Some(200), tickets: 2, ..Setup::default() };
    on_both_paths(&Server::tls(&setup), "");
}

#[test]
fn keys_may_be_updated_at_any_time() {
    let server = Server::answering(&Setup::default(), |stream| {
        for part in RESPONSE.chunks(25) {
            stream.conn.refresh_traffic_keys().unwrap();
            stream.write_all(part)?;
        }
        Ok(())
    });
    for run in on_both_paths(&server, "--requests 3") {
        assert_eq!(run.count("/total/requests"), 12);
    }
}

#[test]
fn a_chain_may_be_longer_than_rustls_holds() {
    for copies in [1, 5] {
        let mut setup = Setup::default();
        let mut chain = setup.identity.cert.clone();
        chain.extend(vec![certificate(&alg_id::ED25519, &[7; 50_000]); copies]);
        setup.identity = Arc::new(CertifiedKey::new(chain, setup.identity.key.clone()));
        let [_, verified] = on_both_paths(&Server::tls(&setup), "");
        assert_eq!(verified.count("/total/verified"), 4);
        assert!(verified.count("/handshake_bytes/received") > 50_000 * copies as u64);
    }
}

#[test]
fn the_nodes_of_a_pool_may_have_their_own_certificates() {
    on_both_paths(&Server::pool(&[Setup::default(), Setup::default(), Setup::default()]), "");
}

#[test]
fn their_keys_must_have_one_size() {
    let leaf = |modulus: &[u8]| {
        let key = der(0x30, &[&der(2, &[modulus]), &der(2, &[&[1, 0, 1]])]);
        certificate(&alg_id::RSA_ENCRYPTION, &key)
    };
    let whole = |byte, bytes| leaf(&[&[0][..], &vec![byte; bytes]].concat());
    assert_eq!(rsa_bits(&leaf(&[0x7f; 256])), Some(2047));
    let leaves = Leaves::default();
    leaves.check(&whole(0x80, 256)).and(leaves.check(&whole(0xff, 256))).unwrap();
    let failure = leaves.check(&whole(0x80, 512)).unwrap_err();
    assert_eq!(failure.cause, Cause::WrongKeySize);
    assert!(failure.detail.contains("RSA-2048") && failure.detail.contains("RSA-4096"));
}

#[test]
fn a_head_may_be_large_and_have_many_lines() {
    let lines = format!("Set-Cookie: {}\r\n", "a".repeat(300)).repeat(300);
    let response = format!("HTTP/1.1 200 OK\r\n{lines}Content-Length: 2\r\n\r\nok");
    let server =
        Server::answering(&Setup::default(), move |stream| stream.write_all(response.as_bytes()));
    on_both_paths(&server, "--response-bytes 2");
}
