//! The packets of SFTP version 3, which every server speaks.

use bytes::{Buf, BufMut, Bytes, TryGetError};

use super::file_info::{FileInfo, FileKind, FileOwner};

/// The type of each request that is used.
#[derive(Clone, Copy)]
pub enum PacketType {
    Init = 1,
    Open = 3,
    Close = 4,
    Read = 5,
    Write = 6,
    StatLink = 7,
    SetStat = 9,
    SetStatOfHandle = 10,
    OpenFolder = 11,
    ReadFolder = 12,
    Remove = 13,
    MakeFolder = 14,
    RemoveFolder = 15,
    RealPath = 16,
    Stat = 17,
    Rename = 18,
    ReadLink = 19,
    MakeLink = 20,
    Extended = 200,
}

pub enum Argument<'a> {
    /// A path, a handle or data.
    Bytes(&'a [u8]),
    /// Flags or a length.
    Number(u32),
    Offset(u64),
    /// Attributes, of which only a mode and an owner are ever set.
    Access(Option<u32>, Option<FileOwner>),
}

/// The longest name or path that is taken from a server, which is Linux's own limit.
pub const MAX_PATH_LEN: usize = 4096;

const HAS_LEN: u32 = 1;
const HAS_OWNER: u32 = 2;
const HAS_MODE: u32 = 4;
const HAS_TIMES: u32 = 8;
const HAS_EXTENSIONS: u32 = 1 << 31;

/// The codes of a [`SftpReply::Status`] that are told apart.
pub const OK: u32 = 0;
/// The end of a file or of a listing.
pub const END: u32 = 1;
/// Nothing is at that path.
pub const MISSING: u32 = 2;

/// Appends a request to `out`. For [`PacketType::Init`], `id` is the version.
pub fn write_request(out: &mut Vec<u8>, verb: PacketType, id: u32, arguments: &[Argument<'_>]) {
    let start = out.len();
    out.put_u32(0);
    out.put_u8(verb as u8);
    out.put_u32(id);
    for argument in arguments {
        match *argument {
            Argument::Bytes(bytes) => {
                out.put_u32(bytes.len() as u32);
                out.put_slice(bytes);
            }
            Argument::Number(number) => out.put_u32(number),
            Argument::Offset(offset) => out.put_u64(offset),
            Argument::Access(mode, owner) => {
                out.put_u32(owner.map_or(0, |_| HAS_OWNER) | mode.map_or(0, |_| HAS_MODE));
                owner.into_iter().flat_map(|owner| [owner.user, owner.group]).chain(mode).for_each(|n| out.put_u32(n));
            }
        }
    }
    let len = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&len.to_be_bytes());
}

#[derive(Debug, PartialEq)]
pub enum SftpReply {
    Version(Vec<Bytes>),
    /// Success or a failure, by its code and in the server's words.
    Status(u32, String),
    /// A handle, or part of a file.
    Bytes(Bytes),
    /// Entries of a folder, or a link's target.
    Names(Vec<(String, FileInfo)>),
    Info(FileInfo),
}

/// Reads a packet that lacks only its length. Returns the id of the request that it answers, which for a greeting is
/// the version. `None` if it is malformed.
pub fn read_reply(mut packet: Bytes) -> Option<(u32, SftpReply)> {
    let packet = &mut packet;
    let kind = packet.try_get_u8().ok()?;
    let id = packet.try_get_u32().ok()?;
    let text = |bytes: Bytes| String::from_utf8_lossy(&bytes).into_owned();
    let reply = match kind {
        2 => SftpReply::Version(std::iter::from_fn(|| take_bytes(packet).ok()).step_by(2).collect()),
        101 => SftpReply::Status(packet.try_get_u32().ok()?, take_bytes(packet).map(text).unwrap_or_default()),
        102 | 103 => SftpReply::Bytes(take_bytes(packet).ok()?),
        104 => {
            let count = packet.try_get_u32().ok()?;
            let entry = |_| {
                let name = take_bytes(packet)?;
                let _as_ls_shows_it = take_bytes(packet)?;
                Ok((text(name), take_info(packet)?))
            };
            let names: Vec<_> = (0..count).map(entry).collect::<Result<_, TryGetError>>().ok()?;
            names.iter().all(|(name, _)| name.len() <= MAX_PATH_LEN).then_some(SftpReply::Names(names))?
        }
        105 => SftpReply::Info(take_info(packet).ok()?),
        _ => return None,
    };
    Some((id, reply))
}

fn take_bytes(packet: &mut Bytes) -> Result<Bytes, TryGetError> {
    let requested = packet.try_get_u32()? as usize;
    let available = packet.len();
    if requested > available { Err(TryGetError { requested, available }) } else { Ok(packet.split_to(requested)) }
}

fn take_info(packet: &mut Bytes) -> Result<FileInfo, TryGetError> {
    let flags = packet.try_get_u32()?;
    let has = |flag: u32| flags & flag != 0;
    let len = has(HAS_LEN).then(|| packet.try_get_u64()).transpose()?;
    let owner = has(HAS_OWNER).then(|| Ok(FileOwner { user: packet.try_get_u32()?, group: packet.try_get_u32()? }));
    let owner = owner.transpose()?;
    let mode = has(HAS_MODE).then(|| packet.try_get_u32()).transpose()?.unwrap_or(0);
    has(HAS_TIMES).then(|| packet.try_get_u64()).transpose()?;
    for _ in 0..has(HAS_EXTENSIONS).then(|| packet.try_get_u32()).transpose()?.unwrap_or(0) {
        let _name = take_bytes(packet)?;
        let _value = take_bytes(packet)?;
    }
    Ok(FileInfo { kind: FileKind::of_mode(mode), mode: mode & 0o7777, len, owner })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_handle_need_not_be_text() {
        let packet = Bytes::from_static(&[102, 0, 0, 0, 7, 0, 0, 0, 2, 0x80, 0xff]);
        assert_eq!(read_reply(packet), Some((7, SftpReply::Bytes(Bytes::from_static(&[0x80, 0xff])))));
    }

    #[test]
    fn a_count_or_a_length_beyond_the_packet_is_malformed() {
        for kind in [103, 104] {
            assert_eq!(read_reply(vec![kind, 0, 0, 0, 1, 255, 255, 255, 255].into()), None);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_reply_keeps_its_id_whatever_follows(
            kind in 101..=105u8,
            rest in prop::collection::vec(prop_oneof![3 => Just(0u8), 1 => 0..16u8, 1 => any::<u8>()], 0..64),
        ) {
            let read = read_reply([&[kind, 0, 0, 0, 9], &rest[..]].concat().into());
            prop_assert!(read.is_none_or(|(id, _)| id == 9));
        }
    }
}
