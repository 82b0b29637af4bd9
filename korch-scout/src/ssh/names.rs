//! A file name need not be UTF-8, but the SFTP client drops the connection over one that is not.
//! So names are mended on their way to it.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::TryStreamExt;
use tokio::io::AsyncRead;
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::io::StreamReader;

/// `SSH_FXP_NAME`, the one reply of SFTP version 3 that carries names.
const NAMES: u8 = 104;
/// The flags of the attributes that have a fixed size: size, owner, mode and times.
const FIXED_ATTRIBUTES: [(u32, usize); 4] = [(1, 8), (2, 8), (4, 4), (8, 8)];
const EXTENDED_ATTRIBUTES: u32 = 1 << 31;

pub(super) fn mended(replies: impl AsyncRead) -> impl AsyncRead {
    let packets =
        LengthDelimitedCodec::builder().length_adjustment(4).num_skip(0).new_read(replies);
    StreamReader::new(packets.map_ok(|packet| mend(&packet).unwrap_or_else(|| packet.freeze())))
}

fn mend(packet: &[u8]) -> Option<Bytes> {
    // The length, the type and the request's id.
    let (head, mut rest) = packet.split_at_checked(9).filter(|(head, _)| head[4] == NAMES)?;
    let mut mended = BytesMut::from(head);
    for _ in 0..number(&mut rest, &mut mended)? {
        text(&mut rest, &mut mended)?;
        text(&mut rest, &mut mended)?;
        let flags = number(&mut rest, &mut mended)?;
        let present = FIXED_ATTRIBUTES.iter().filter(|(flag, _)| flags & flag != 0);
        mended.put(rest.split_off(..present.map(|(_, size)| size).sum::<usize>())?);
        if flags & EXTENDED_ATTRIBUTES != 0 {
            for _ in 0..number(&mut rest, &mut mended)?.checked_mul(2)? {
                text(&mut rest, &mut mended)?;
            }
        }
    }
    let length = u32::try_from(mended.len() - 4).ok()?;
    mended[..4].copy_from_slice(&length.to_be_bytes());
    Some(mended.freeze())
}

fn number(from: &mut &[u8], to: &mut BytesMut) -> Option<u32> {
    from.try_get_u32().ok().inspect(|number| to.put_u32(*number))
}

fn text(from: &mut &[u8], to: &mut BytesMut) -> Option<()> {
    let length = from.try_get_u32().ok()? as usize;
    let text = String::from_utf8_lossy(from.split_off(..length)?);
    to.put_u32(text.len().try_into().ok()?);
    to.put(text.as_bytes());
    Some(())
}
