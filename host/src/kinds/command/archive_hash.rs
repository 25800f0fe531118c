//! The hash by which an engine knows an archive of files: the SHA-256 of the tar stream that Go writes for
//! them, with only each name, size and the mode 0600 set. Other tar writers fill headers differently.

use std::fs::File;
use std::io::{self, Read};

use crate::model::digest::Sha256;

const BLOCK: usize = 512;
const NAME_LEN: usize = 100;
const PREFIX_LEN: usize = 155;

/// The hash of an archive of `files`, which must be sorted by name.
pub fn of_files<'a>(files: impl Iterator<Item = io::Result<(&'a str, File)>>) -> io::Result<String> {
    let mut hash = Sha256::default();
    for entry in files {
        let (name, file) = entry?;
        let size = file.metadata()?.len();
        match split_name(name) {
            Some((prefix, name)) => hash.update(&header(name, prefix, size, false)),
            None => {
                let record = pax_record(name);
                let (folder, base) =
                    name.rsplit_once('/').map_or((String::new(), name), |(folder, base)| (format!("{folder}/"), base));
                hash.update(&header(
                    &short_ascii(&format!("{folder}PaxHeaders.0/{base}")),
                    "",
                    record.len() as u64,
                    true,
                ));
                hash.update(record.as_bytes());
                pad(&mut hash, record.len() as u64);
                hash.update(&header(&short_ascii(name), "", size, false));
            }
        }
        io::copy(&mut file.take(size), &mut hash)?;
        pad(&mut hash, size);
    }
    hash.update(&[0; 2 * BLOCK]);
    Ok(hash.finish())
}

fn pad(hash: &mut Sha256, len: u64) {
    hash.update(&[0; BLOCK][..(len.wrapping_neg() % BLOCK as u64) as usize]);
}

/// The name's two ustar fields, or `None` if it needs a PAX record.
fn split_name(name: &str) -> Option<(&str, &str)> {
    match name.len() {
        _ if !name.is_ascii() => None,
        ..=NAME_LEN => Some(("", name)),
        len => {
            let slash = name[..len.min(PREFIX_LEN + 1)].rfind('/').filter(|slash| *slash > 0)?;
            Some((&name[..slash], &name[slash + 1..])).filter(|(_, rest)| rest.len() <= NAME_LEN)
        }
    }
}

/// The PAX record for a long name. It starts with its own length, those digits included.
fn pax_record(name: &str) -> String {
    let body = format!(" path={name}\n");
    let estimate = body.len() + body.len().to_string().len();
    format!("{}{body}", body.len() + estimate.to_string().len())
}

fn short_ascii(name: &str) -> String {
    name.chars().filter(char::is_ascii).take(NAME_LEN).collect::<String>().trim_end_matches('/').into()
}

fn header(name: &str, prefix: &str, size: u64, is_pax: bool) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    let (mode, kind, devices) = if is_pax { (0, "x", "") } else { (0o600, "0", "0000000\x000000000") };
    let numbers = format!("{mode:07o}\0{0:07o}\0{0:07o}\0{size:011o}\0{0:011o}\0        {kind}", 0);
    for (offset, text) in [(0, name), (100, &numbers), (257, "ustar\x0000"), (329, devices), (345, prefix)] {
        block[offset..offset + text.len()].copy_from_slice(text.as_bytes());
    }
    let checksum = format!("{:06o}\0", block.iter().map(|&byte| u32::from(byte)).sum::<u32>());
    block[148..155].copy_from_slice(checksum.as_bytes());
    block
}
