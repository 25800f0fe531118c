//! Emulators of Azure's and Google's object stores on loopback, each with the one bucket `states`.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::servers::free_port;
use crate::{Project, Started, eventually, repo};

/// Running servers. They end when it is dropped.
pub struct Emulator {
    /// The variables by which wasmcmd finds it, and logs in.
    pub variables: Vec<(&'static str, String)>,
    _processes: Vec<Started>,
    _files: Project,
}

fn listening(command: &mut Command, port: u16) -> Started {
    let process = Started(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("the store listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

impl Emulator {
    /// Azurite, which checks each request's signature.
    pub fn azure() -> Emulator {
        /// Any Base64 serves.
        const KEY: &str = "dGhlLXN0b3Jlcy1vd24tc2VjcmV0";
        let (mut files, port) = (Project::default(), free_port());
        let endpoint = format!("http://127.0.0.1:{port}/tests");
        files.set("AZURITE_ACCOUNTS", format!("tests:{KEY}"));
        let mut serve = files.command(repo("tests/tools/node_modules/.bin/azurite-blob"));
        serve.args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string()]);
        let process = listening(serve.args(["--inMemoryPersistence", "--disableTelemetry"]), port);
        let make = format!(
            r#"now=$(date -u '+%a, %d %b %Y %T GMT')
            signature=$(printf 'PUT\n\n\n\n\n\n\n\n\n\n\n\nx-ms-date:%s\nx-ms-version:2023-11-03\n/tests/tests/states\nrestype:container' "$now" |
              openssl dgst -sha256 -hmac "$(echo {KEY} | base64 -d)" -binary | base64)
            curl -fsS -X PUT -H "x-ms-date: $now" -H 'x-ms-version: 2023-11-03' -H "Authorization: SharedKey tests:$signature" \
              '{endpoint}/states?restype=container'"#
        );
        files.sh(&make).ok();
        let variables = vec![
            ("AZURE_STORAGE_ACCOUNT_NAME", "tests".into()),
            ("AZURE_STORAGE_ACCOUNT_KEY", KEY.into()),
            ("AZURE_STORAGE_ENDPOINT", endpoint),
            ("AZURE_ALLOW_HTTP", "true".into()),
        ];
        Emulator { variables, _processes: vec![process], _files: files }
    }

    /// fake-gcs-server, behind `tests/programs/gcs_front.py`.
    pub fn google() -> Emulator {
        let (files, [front, back]) = (Project::default(), [free_port(), free_port()]);
        let mut serve = files.command("fake-gcs-server");
        serve.args(["-scheme", "http", "-host", "127.0.0.1", "-backend", "memory", "-port", &back.to_string()]);
        let mut translate = files.command("python3");
        translate.arg(repo("tests/programs/gcs_front.py")).args([front, back].map(|port| port.to_string()));
        let processes = vec![listening(&mut serve, back), listening(&mut translate, front)];
        files.sh(&format!(r#"curl -fsS --json '{{"name": "states"}}' http://127.0.0.1:{back}/storage/v1/b"#)).ok();
        let url = format!("http://127.0.0.1:{front}");
        let account = json!({"gcs_base_url": url, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
        let variables = vec![("GOOGLE_SERVICE_ACCOUNT_KEY", account.to_string()), ("GOOGLE_ALLOW_HTTP", "true".into())];
        Emulator { variables, _processes: processes, _files: files }
    }
}
