//! Carries SFTP requests to a server, and each reply back to whoever asked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::{Buf, BytesMut};
use russh::ChannelMsg;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::packet::{Argument, SftpReply, Verb, read_reply, write_request};
use crate::error::{Result, error};
use crate::exec::ssh::pool::SessionChannel;
use crate::report::lock;

/// The protocol's version. The greeting has it in place of an id, so ids start there.
const VERSION: u32 = 3;
/// The longest reply that is taken: four times OpenSSH's own limit.
const MAX_PACKET_LEN: usize = 1 << 20;

/// The requests that have no answer yet.
#[derive(Default)]
struct Unanswered {
    /// Those still to be sent. They leave together, so many small ones make few packets.
    unsent: Vec<u8>,
    waiting: HashMap<u32, oneshot::Sender<SftpReply>>,
    /// How many were ever made.
    count: u32,
    has_ended: bool,
}

/// One conversation with a server. Dropping it closes the session.
pub struct Exchange {
    unanswered: Arc<Mutex<Unanswered>>,
    has_unsent: Arc<Notify>,
    _carrier: AbortOnDropHandle<()>,
}

impl Exchange {
    /// Starts to talk on `session`. The first request must be [`Verb::Init`].
    pub fn over(mut session: SessionChannel) -> Exchange {
        let (unanswered, has_unsent) = (Arc::new(Mutex::new(Unanswered::default())), Arc::new(Notify::new()));
        let (shared, woken) = (unanswered.clone(), has_unsent.clone());
        let carrier = tokio::spawn(async move {
            let writer = Arc::clone(&session.writer);
            let send = async {
                loop {
                    woken.notified().await;
                    let unsent = std::mem::take(&mut lock(&shared).unsent);
                    if writer.data_bytes(unsent).await.is_err() {
                        break;
                    }
                }
            };
            tokio::select! { () = send => {}, _ = receive(&mut session, &shared) => {} }
            *lock(&shared) = Unanswered { has_ended: true, ..Unanswered::default() };
        });
        Exchange { unanswered, has_unsent, _carrier: AbortOnDropHandle::new(carrier) }
    }

    /// Queues a request now, whether or not its answer is ever awaited. Requests are sent in the order of these calls.
    pub fn ask(&self, verb: Verb, arguments: &[Argument<'_>]) -> impl Future<Output = Result<SftpReply>> + use<> {
        let ((sender, reply), mut unanswered) = (oneshot::channel(), lock(&self.unanswered));
        if !unanswered.has_ended {
            let id = VERSION.wrapping_add(unanswered.count);
            unanswered.count = unanswered.count.wrapping_add(1);
            write_request(&mut unanswered.unsent, verb, id, arguments);
            unanswered.waiting.insert(id, sender);
            self.has_unsent.notify_one();
        }
        async { reply.await.map_err(|_| error!("the connection was lost, or the server ended the SFTP session")) }
    }
}

/// Hands out replies until the session ends, or the server sends what isn't one.
async fn receive(session: &mut SessionChannel, unanswered: &Mutex<Unanswered>) -> Option<()> {
    let mut heard = BytesMut::new();
    loop {
        match session.reader.wait().await? {
            ChannelMsg::Data { data } => heard.extend_from_slice(&data),
            ChannelMsg::Failure | ChannelMsg::Close => return None,
            _ => {}
        }
        while let Some(len) = heard.first_chunk().map(|len| u32::from_be_bytes(*len) as usize) {
            if len > MAX_PACKET_LEN {
                return None;
            } else if heard.len() < 4 + len {
                break;
            }
            heard.advance(4);
            let (id, reply) = read_reply(heard.split_to(len).freeze())?;
            _ = lock(unanswered).waiting.remove(&id)?.send(reply);
        }
    }
}
