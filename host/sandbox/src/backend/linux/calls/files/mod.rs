//! Answers the trapped calls that name a file. The supervisor makes those that Landlock can't be told to allow.
//!
//! Leaving one to the kernel is always safe, whatever the command changes meanwhile: Landlock then judges it.

mod learn;
mod on_behalf;

use std::io;
use std::sync::Arc;

pub use self::learn::note_program;
pub use self::on_behalf::make_socket_file;
use crate::backend::linux::context::TrapContext;
use crate::backend::linux::seccomp::file_call::FileCall;
use crate::backend::linux::seccomp::listener::{Call, CallResponse};
use crate::lock::lock;

pub fn answer(call: Call, context: &Arc<TrapContext>) {
    let Ok(request) = FileCall::of(&call) else { return call.reply(Ok(CallResponse::Continue)) };
    if let Some(reply) = answer_for_own(&request, context) {
        return call.reply(reply);
    }
    if context.denials.is_learning() {
        learn::note(&call, &request, &context.denials);
        return call.reply(Ok(CallResponse::Continue));
    }
    on_behalf::answer(call, &request, context);
}

/// Makes the call if it is about the command's own shared memory or terminals.
fn answer_for_own(request: &FileCall, context: &TrapContext) -> Option<io::Result<CallResponse>> {
    lock(&context.shared_memory).answer(request, &context.access).or_else(|| lock(&context.terminals).answer(request))
}
