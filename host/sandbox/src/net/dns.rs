//! The DNS messages that the supervisor exchanges with a command. None is ever sent on.

use std::net::IpAddr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

/// The longest query that is read. A name has at most 255 bytes.
pub const MAX_QUERY_LEN: usize = 1024;
/// The most addresses in a reply. With the longest name, they still fit in the 512 bytes that every client takes.
const MAX_ADDRESSES: usize = 8;
/// How long a client may keep an answer, in seconds.
const TIME_TO_LIVE: u32 = 30;

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Found(Vec<IpAddr>),
    NoSuchName,
    Failed,
}

/// Makes the reply to `query`, or `None` if that is no DNS query. Only a question about addresses is put to
/// `look_up`; any other gets an empty answer.
pub fn reply(query: &[u8], look_up: impl FnOnce(&str) -> Lookup) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let [question] = &query.questions[..] else { return None };
    if query.has_flags(PacketFlag::RESPONSE) || query.opcode() != OPCODE::StandardQuery {
        return None;
    }
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    if let QTYPE::TYPE(kind @ (TYPE::A | TYPE::AAAA)) = question.qtype {
        let labels: Vec<_> = question.qname.as_bytes().map(String::from_utf8_lossy).collect();
        match look_up(&labels.join(".")) {
            Lookup::Found(addresses) => {
                let wanted = addresses.into_iter().filter(|address| address.is_ipv4() == (kind == TYPE::A));
                let data = wanted.take(MAX_ADDRESSES).map(|address| match address {
                    IpAddr::V4(address) => RData::A(address.into()),
                    IpAddr::V6(address) => RData::AAAA(address.into()),
                });
                let record = |data| ResourceRecord::new(question.qname.clone(), CLASS::IN, TIME_TO_LIVE, data);
                reply.answers.extend(data.map(record));
            }
            Lookup::NoSuchName => *reply.rcode_mut() = RCODE::NameError,
            Lookup::Failed => *reply.rcode_mut() = RCODE::ServerFailure,
        }
    }
    reply.build_bytes_vec_compressed().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(kind: u8) -> Vec<u8> {
        [&b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x02db\x04test\0\0"[..], &[kind, 0, 1]].concat()
    }

    #[test]
    fn a_question_gets_the_addresses_of_its_own_family() {
        let found = |name: &str| {
            assert_eq!(name, "db.test");
            Lookup::Found(vec!["192.0.2.7".parse().unwrap(), "2001:db8::7".parse().unwrap()])
        };
        let four = reply(&query(1), found).unwrap();
        let six = reply(&query(28), found).unwrap();
        assert_eq!(four[..8], *b"\x12\x34\x81\x80\0\x01\0\x01");
        assert!(four.ends_with(&[0, 4, 192, 0, 2, 7]) && six.ends_with(&[0, 0, 0, 7]) && six[7] == 1);
    }

    #[test]
    fn a_missing_name_and_a_failure_differ() {
        assert_eq!(reply(&query(1), |_| Lookup::NoSuchName).unwrap()[3] & 0xf, 3);
        assert_eq!(reply(&query(1), |_| Lookup::Failed).unwrap()[3] & 0xf, 2);
    }

    #[test]
    fn nothing_else_is_looked_up() {
        let text = reply(&query(16), |_| unreachable!()).unwrap();
        assert_eq!(text[6..8], [0, 0]);
        for other in [&text[..], b"", b"requests:1|c"] {
            assert_eq!(reply(other, |_| unreachable!()), None);
        }
    }
}
