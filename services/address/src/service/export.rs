//! Streams a book, in the order in which its contacts were added. Each contact that exists
//! throughout appears once.

use bytes::Bytes;
use ebl_api::address::{ContactFormat, ExportContacts};
use ebl_api::offload;
use ebl_bus::{ByteStream, Context, Error, Handle, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Bulk;
use crate::csv::Layout;
use crate::stored::{BookRecord, ContactRecord};
use crate::vcard::Version;

pub(super) const VCARD: &str = "text/vcard; charset=utf-8";
/// A piece of the stream is sent once it is this large.
const PIECE: usize = 64 << 10;

#[derive(Clone, Copy)]
enum Writer {
    Vcard(Version),
    Csv(Layout),
}

impl Handle<ExportContacts> for Bulk {
    async fn handle(&mut self, export: ExportContacts, cx: &Context) -> Result<ByteStream> {
        let book = BookRecord::open(cx, &export.book, None).await?;
        let (writer, start, media_type, extension) = match export.format.unwrap_or_default() {
            ContactFormat::Csv => {
                let layout = layout(&book.id, cx).await?;
                (Writer::Csv(layout), layout.header(), "text/csv; charset=utf-8", "csv")
            }
            ContactFormat::Vcard3 => (Writer::Vcard(Version::V3), String::new(), VCARD, "vcf"),
            _ => (Writer::Vcard(Version::V4), String::new(), VCARD, "vcf"),
        };

        let state = (ContactRecord::all(&book.id, cx).fuse(), start, cx.detached());
        let pieces = stream::try_unfold(state, move |(mut contacts, mut piece, cx)| async move {
            while piece.len() < PIECE
                && let Some(contact) = contacts.try_next().await?
            {
                writer.write(&mut piece, contact, &cx).await?;
            }
            Ok((!piece.is_empty()).then(|| (Bytes::from(piece), (contacts, String::new(), cx))))
        });
        let name = book.fields.name.replace(|c: char| !c.is_alphanumeric(), "-");
        Ok(ByteStream::new(media_type, pieces).with_file_name(format!("{name}.{extension}")))
    }
}

/// A header comes first, so the book is read once for the number of its columns.
async fn layout(book: &str, cx: &Context) -> Result<Layout> {
    let (mut layout, mut contacts) = (Layout::default(), ContactRecord::all(book, cx));
    while let Some(contact) = contacts.try_next().await? {
        if !contact.is_group() {
            layout = layout.widened(&contact.view(cx).await?.fields);
        }
    }
    if layout.columns() > ebl_sheet::MAX_COLUMNS {
        return Err(Error::conflict(
            "a contact has more entries than a spreadsheet has columns; export vCard",
        ));
    }
    Ok(layout)
}

impl Writer {
    async fn write(self, file: &mut String, contact: ContactRecord, cx: &Context) -> Result<()> {
        match self {
            Self::Vcard(version) => file.push_str(&contact.export(version, cx).await?),
            Self::Csv(_) if contact.is_group() => {}
            Self::Csv(layout) => {
                let (size, contact) = (contact.view_size(), contact.view(cx).await?);
                if layout.widened(&contact.fields) != layout {
                    return Err(Error::conflict(
                        "a contact outgrew the columns during the export; export again",
                    ));
                }
                let write = move || {
                    let mut row = String::new();
                    layout.write(&mut row, &contact.uid, contact.fields);
                    row
                };
                file.push_str(&offload::run(size, cx, write).await?);
            }
        }
        Ok(())
    }
}
