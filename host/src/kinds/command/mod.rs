//! `local:Command`, `remote:Command` and the function `local:run`: the user's own scripts, one for each step.

mod archive_hash;
mod files;
mod filter;
mod inputs;
mod recorded;
mod steps;
pub mod watching;

pub use self::filter::FileFilter;
pub use self::inputs::{LOCAL, RUN};
use self::steps::{Commands, RunFunction};
pub use self::watching::Watching;
use crate::inputs::Streams;
use crate::model::Value;
use crate::provider::{ResourceType, Traits};

pub fn types() -> [ResourceType; 3] {
    let resource = |schema| {
        // The SDKs demand both streams.
        let blanks = [(Streams::STDOUT, "".into()), (Streams::STDERR, "".into()), (Streams::RESULT, Value::Null)];
        let traits = Traits { repeats_create: true, blank_outputs: Value::from_iter(blanks), ..Traits::default() };
        ResourceType::new(schema, traits, Commands)
    };
    let function = ResourceType::new(inputs::function_schema(), Traits::default(), RunFunction);
    [resource(inputs::local_schema()), resource(inputs::remote_schema()), function]
}
