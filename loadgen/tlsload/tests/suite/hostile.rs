//! A broken server gives counted errors, never a panic or a hang.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use crate::support::{RESPONSE, Run, Server, Setup, command, run};

fn read_hello(socket: &mut TcpStream) -> io::Result<()> {
    let mut header = [0; 5];
    socket.read_exact(&mut header)?;
    socket.read_exact(&mut vec![0; u16::from_be_bytes([header[3], header[4]]).into()])
}

fn stay_silent(mut socket: TcpStream) -> io::Result<()> {
    socket.read_to_end(&mut Vec::new()).map(drop)
}

#[track_caller]
fn assert_all_fail(server: &Server, arguments: &str, cause: &str) -> Run {
    let run = run(server, &format!("--count 3 {arguments}"));
    assert_eq!((run.status, run.count(&format!("/total/errors/{cause}"))), (1, 3), "{run}");
    assert_eq!(run.count("/window/errors"), 3);
    assert!(run.stderr.contains(cause) && !run.example(cause).contains("--"));
    run
}

#[test]
fn what_follows_the_hello_decides_the_cause() {
    for (reply, cause) in [
        (&b""[..], "closed-early"),
        (b"\x16\x03\x03\x00\x7a\x02\x00", "closed-early"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "protocol"),
        (b"\x16\x03\x03\xff\xff", "protocol"),
        (b"\x15\x03\x03\x00\x02\x02\x50", "alert"),
        (b"\x15\x03\x03\x00\x02\x02\x46", "wrong-version"),
    ] {
        let server = Server::raw(move |mut socket| {
            read_hello(&mut socket)?;
            socket.write_all(reply)
        });
        assert_all_fail(&server, "", cause);
    }
}

#[test]
fn closing_with_the_hello_unread_is_a_reset() {
    assert_all_fail(&Server::raw(|socket| socket.peek(&mut [0]).map(drop)), "", "reset");
}

#[test]
fn silence_is_a_timeout() {
    let run = assert_all_fail(&Server::raw(stay_silent), "--timeout 100ms", "timeout");
    assert!(run.example("timeout").contains("answer the hello"));
}

#[test]
fn a_port_that_nothing_listens_on_is_refused_without_spinning() {
    // The local end of an open connection is a port of our own that is sure to have no listener.
    let server = Server::raw(stay_silent);
    let held = TcpStream::connect(server.address).unwrap();
    let mut tlsload = Command::new(env!("CARGO_BIN_EXE_tlsload"));
    tlsload.args(["--warmup", "0", "--duration", "200ms", "--target"]);
    let run = Run::from(tlsload.arg(held.local_addr().unwrap().to_string()).output().unwrap());
    assert!((1..100).contains(&run.count("/total/errors/refused")), "{run}");
    assert_eq!(run.status, 1);
}

#[test]
fn a_response_must_be_whole_and_successful() {
    for (response, cause) in [
        (&b"HTTP/1.1 503 Busy\r\n\r\n"[..], "http-status"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", "closed-early"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", "closed-early"),
        (b"SSH-2.0-server\r\n", "protocol"),
    ] {
        let server = Server::answering(&Setup::default(), move |stream| stream.write_all(response));
        let run = assert_all_fail(&server, "", cause);
        assert_eq!((run.count("/total/handshakes"), run.count("/total/requests")), (3, 0));
    }
}

#[test]
fn a_response_that_never_ends_is_a_timeout_and_takes_no_memory() {
    let server = Server::answering(&Setup::default(), |stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        loop {
            stream.write_all(&[0; 16_384])?;
        }
    });
    let run = assert_all_fail(&server, "--timeout 1s", "timeout");
    assert!(run.count("/peak_rss_kb") < 40_000, "{run}");
}

#[test]
fn a_server_that_waits_for_the_client_to_close_gets_a_close_notify() {
    let server = Server::answering(&Setup::default(), |stream| {
        stream.write_all(RESPONSE)?;
        // This fails unless the stream ends with a close_notify.
        stream.read_to_end(&mut Vec::new()).map(drop)
    });
    let run = run(&server, "--count 12 --sample-every 3");
    assert_eq!(run.assert_clean().count("/total/closed_by_client"), 12);
    assert_eq!(server.served(), 12);
}

#[test]
fn running_out_of_descriptors_is_blamed_on_the_client_with_the_remedy() {
    let server = Server::answering(&Setup::default(), |stream| {
        std::thread::sleep(Duration::from_millis(300));
        stream.write_all(RESPONSE)
    });
    let limited = |limit: &str| {
        let tlsload = command(&server, "--connections 40 --count 40");
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh"]);
        Run::from(shell.arg(tlsload.get_program()).args(tlsload.get_args()).output().unwrap())
    };
    assert!(limited("-n 16").example("client-descriptors").contains("The client ran out"));
    assert!(tlsload::failure::Cause::ClientDescriptors.advice().unwrap().contains("ulimit"));
    limited("-Sn 16").assert_clean();
}

#[test]
fn running_out_of_ports_is_blamed_on_the_client_with_the_remedy() {
    let failure =
        tlsload::failure::Failure::from(io::Error::from_raw_os_error(libc::EADDRNOTAVAIL));
    assert_eq!(failure.cause.name(), "client-ports");
    assert!(failure.cause.advice().unwrap().contains("--source-addresses"));
}
