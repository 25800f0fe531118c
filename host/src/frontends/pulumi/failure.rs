//! An error as the engine takes it, with the record that it is to keep of a step that didn't finish.

use prost::Message;
use tonic::{Code, Status};

use super::proto::{ErrorResourceInitFailed, Struct};
use crate::model::Error;
use crate::output::print;

/// The longest error that is sent. It travels in a header, whose size the engine limits.
const MAX_ERROR_LEN: usize = 64 << 10;
/// The largest record that is sent with an error, in another header.
const MAX_RECORD_LEN: usize = 4 << 20;

/// `google.rpc.Status`, which is how gRPC carries an error's details.
#[derive(Message)]
struct DetailedStatus {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Detail>,
}

/// `google.protobuf.Any`.
#[derive(Message)]
struct Detail {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

fn words_of(error: &Error) -> String {
    let mut words = print::text(&error.to_string());
    words.truncate(words.floor_char_boundary(MAX_ERROR_LEN));
    words
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        Status::unknown(words_of(&error))
    }
}

/// Fails a Create or an Update with `error`, and has the engine store `properties` all the same.
pub fn partial(error: Error, id: String, properties: Option<Struct>) -> Status {
    if properties.as_ref().is_some_and(|record| record.encoded_len() > MAX_RECORD_LEN) {
        let advice =
            "Its record is too large to note that in. Run the same deployment again before you change anything";
        return error.advise(advice).into();
    }
    let message = words_of(&error);
    let value = ErrorResourceInitFailed { id, properties, reasons: vec![message.clone()] }.encode_to_vec();
    let details = vec![Detail { type_url: "type.googleapis.com/pulumirpc.ErrorResourceInitFailed".into(), value }];
    let status = DetailedStatus { code: Code::Unknown.into(), message: message.clone(), details };
    Status::with_details(Code::Unknown, message, status.encode_to_vec().into())
}
