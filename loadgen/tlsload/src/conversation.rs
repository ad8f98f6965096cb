//! HTTP on top of a protocol's session, without any I/O.

use crate::failure::Failure;
use crate::http::{Exchange, Workload};
use crate::protocol::{Event, Handshake, Protocol, Purpose};

/// What the conversations of one thread take turns with.
pub struct Speaker<P> {
    pub protocol: P,
    pub workload: Workload,
    /// The bytes that are to go to the server.
    pub out: Vec<u8>,
}

pub struct Conversation<P: Protocol> {
    pub session: P::Session,
    pub handshake: Handshake,
    pub http: Exchange,
}

impl<P: Protocol> Conversation<P> {
    pub fn start(purpose: Purpose, speaker: &mut Speaker<P>) -> Result<Self, Failure> {
        speaker.out.clear();
        let (session, handshake) = speaker.protocol.start(purpose, &mut speaker.out)?;
        Ok(Self { session, handshake, http: Exchange::new(&speaker.workload) })
    }

    /// The first request follows the handshake's last flight at once, to go out in one write.
    pub fn receive(
        &mut self,
        data: &mut [u8],
        Speaker { protocol, workload, out }: &mut Speaker<P>,
        mut on_established: impl FnMut(),
    ) -> Result<(), Failure> {
        let mut request = None;
        protocol.receive(
            &mut self.session,
            &mut self.handshake,
            data,
            out,
            &mut |event: Event| match event {
                Event::Established => {
                    on_established();
                    request = Some(self.http.next_request(workload));
                    Ok(())
                }
                Event::Data(data) => self.http.receive(data),
                Event::Closed => self.http.server_closed(),
            },
        )?;
        if let Some(request) = request {
            protocol.send(&mut self.session, request, out);
        }
        Ok(())
    }

    pub fn request(&mut self, Speaker { protocol, workload, out }: &mut Speaker<P>) {
        protocol.send(&mut self.session, self.http.next_request(workload), out);
    }
}
