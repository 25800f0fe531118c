//! Carries SFTP requests to a server, and each reply back to whoever asked.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use russh::ChannelMsg;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::packet::{Argument, PacketType, SftpReply, read_reply, write_request};
use crate::exec::ssh::connect::pool::SessionChannel;
use crate::model::{Result, error};
use crate::support::background::lock;

/// The protocol's version. The greeting has it in place of an id, so ids start there.
const VERSION: u32 = 3;
/// The longest reply that is taken: four times OpenSSH's own limit.
const MAX_PACKET_LEN: usize = 1 << 20;
/// A bundle of requests is full at this length, and has room for twice that. Blocks this small are used again by the
/// allocator, where larger ones would each be new pages from the system.
const BUNDLE_LEN: usize = 128 << 10;

/// The requests that have no answer yet.
#[derive(Default)]
struct Unanswered {
    /// Those still to be sent. They leave in bundles, so many small ones make few packets.
    unsent: VecDeque<Vec<u8>>,
    /// Who waits for each, and since when.
    waiting: HashMap<u32, (oneshot::Sender<SftpReply>, Instant)>,
    round_trip: Option<Duration>,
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
    /// Starts to talk on `session`. The first request must be [`PacketType::Init`].
    pub fn over(mut session: SessionChannel) -> Exchange {
        let unanswered = Arc::new(Mutex::new(Unanswered::default()));
        let has_unsent = Arc::new(Notify::new());
        let shared = unanswered.clone();
        let woken = has_unsent.clone();
        let carrier = tokio::spawn(async move {
            let writer = Arc::clone(&session.writer);
            let send = async {
                loop {
                    let next = lock(&shared).unsent.pop_front();
                    match next {
                        None => woken.notified().await,
                        Some(bundle) => writer.data_bytes(bundle).await.ok()?,
                    }
                }
            };
            let _: Option<()> =
                tokio::select! { ended = send => ended, ended = receive(&mut session, &shared) => ended };
            *lock(&shared) = Unanswered { has_ended: true, ..Unanswered::default() };
        });
        Exchange { unanswered, has_unsent, _carrier: AbortOnDropHandle::new(carrier) }
    }

    /// Queues a request now, whether or not its answer is ever awaited. Requests are sent in the order of these calls.
    pub fn ask(&self, verb: PacketType, arguments: &[Argument<'_>]) -> impl Future<Output = Result<SftpReply>> + use<> {
        let (sender, reply) = oneshot::channel();
        let mut unanswered = lock(&self.unanswered);
        if !unanswered.has_ended {
            let id = VERSION.wrapping_add(unanswered.count);
            unanswered.count = unanswered.count.wrapping_add(1);
            let open_bundle = unanswered.unsent.pop_back_if(|last| last.len() < BUNDLE_LEN);
            let mut bundle = open_bundle.unwrap_or_else(|| Vec::with_capacity(2 * BUNDLE_LEN));
            write_request(&mut bundle, verb, id, arguments);
            unanswered.unsent.push_back(bundle);
            unanswered.waiting.insert(id, (sender, Instant::now()));
            self.has_unsent.notify_one();
        }
        async { reply.await.map_err(|_| error!("the connection was lost, or the server ended the SFTP session")) }
    }

    /// The least time that an answer has taken so far.
    pub fn round_trip(&self) -> Duration {
        lock(&self.unanswered).round_trip.unwrap_or_default()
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
            let mut unanswered = lock(unanswered);
            let (asker, asked_at) = unanswered.waiting.remove(&id)?;
            unanswered.round_trip = unanswered.round_trip.into_iter().chain([asked_at.elapsed()]).min();
            _ = asker.send(reply);
        }
    }
}
