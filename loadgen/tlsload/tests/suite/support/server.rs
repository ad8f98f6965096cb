//! A loopback server with a thread for each connection.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConnection, StreamOwned};

use super::{RESPONSE, Setup};

pub type TlsStream = StreamOwned<ServerConnection, TcpStream>;

pub struct Server {
    pub address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    stopped: AtomicBool,
    peers: Mutex<Vec<SocketAddr>>,
    served: AtomicU64,
    handlers: Mutex<Vec<thread::JoinHandle<()>>>,
}

impl Server {
    /// Answers each request and closes first. A connection counts as served only if the client
    /// then closes too, with neither more data nor a reset.
    pub fn tls(setup: &Setup) -> Self {
        Self::answering(setup, |stream| {
            stream.write_all(RESPONSE)?;
            stream.conn.send_close_notify();
            stream.flush()?;
            stream.sock.shutdown(std::net::Shutdown::Write)?;
            match stream.sock.read(&mut [0])? {
                0 => Ok(()),
                _ => Err(io::Error::other("data followed the request")),
            }
        })
    }

    /// One address, whose connections go to these nodes in turn.
    pub fn pool(nodes: &[Setup]) -> Self {
        Self::balancing(nodes, |stream| stream.write_all(RESPONSE))
    }

    /// Calls `answer` after each request, until one asks for the connection's end.
    pub fn answering(
        setup: &Setup,
        answer: impl Fn(&mut TlsStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::balancing(std::slice::from_ref(setup), answer)
    }

    fn balancing(
        nodes: &[Setup],
        answer: impl Fn(&mut TlsStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let configs: Vec<_> = nodes.iter().map(Setup::config).collect();
        let turns = AtomicU64::new(0);
        Self::raw(move |socket| {
            let config = &configs[turns.fetch_add(1, SeqCst) as usize % configs.len()];
            let mut stream =
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            loop {
                let (mut request, mut byte) = (Vec::new(), [0]);
                while !request.ends_with(b"\r\n\r\n") {
                    stream.read_exact(&mut byte)?;
                    request.extend(byte);
                }
                assert!(request.starts_with(b"GET / HTTP/1.1\r\n"));
                answer(&mut stream)?;
                if request.ends_with(b"\r\nConnection: close\r\n\r\n") {
                    return Ok(());
                }
            }
        })
    }

    pub fn raw(handle: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let (state, handle) = (server.state.clone(), Arc::new(handle));
        thread::spawn(move || {
            while let (Ok((socket, peer)), false) = (listener.accept(), state.stopped.load(SeqCst))
            {
                socket.set_nodelay(true).unwrap();
                state.peers.lock().unwrap().push(peer);
                let (shared, handle) = (state.clone(), handle.clone());
                state.handlers.lock().unwrap().push(thread::spawn(move || {
                    shared.served.fetch_add(handle(socket).is_ok().into(), SeqCst);
                }));
            }
        });
        server
    }

    /// The connections that were handled without an error, once all have ended.
    pub fn served(&self) -> u64 {
        self.state.handlers.lock().unwrap().drain(..).for_each(|handler| handler.join().unwrap());
        self.state.served.load(SeqCst)
    }

    pub fn peers(&self) -> Vec<SocketAddr> {
        self.state.peers.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}
