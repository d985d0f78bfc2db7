//! All that someone could read out of a data folder's files, whether the store still uses it or not.

use std::io::Read;
use std::path::Path;

use ebl::store::{Storage, Vault};

use super::files;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];

pub(crate) struct Remains(String);

impl Remains {
    /// The files' bytes, and as much as can be decompressed from each place where a frame begins.
    pub(crate) fn of(data_dir: &Path) -> Self {
        let mut found = Vec::new();
        for file in files(data_dir) {
            let bytes = std::fs::read(file).unwrap();
            for (at, _) in bytes.windows(4).enumerate().filter(|(_, it)| *it == ZSTD_MAGIC) {
                let mut frame = zstd::Decoder::with_buffer(&bytes[at..]).unwrap().single_frame();
                let _ = frame.read_to_end(&mut found);
            }
            found.extend(bytes);
        }
        Self(String::from_utf8_lossy(&found.to_ascii_lowercase()).into())
    }

    /// Also the cells as the store reads them, as its files share the starts of keys and cut long
    /// values. No server may have the folder open.
    pub(super) async fn with_cells(data_dir: &Path) -> Self {
        let Self(mut found) = Self::of(data_dir);
        let vault = Vault::new(&std::fs::read_to_string(data_dir.join("secret.key")).unwrap());
        let storage = Storage::open(&data_dir.join("store"), vault.unwrap(), &Default::default());
        for (key, value) in storage.unwrap().cells().await.unwrap() {
            found += &format!("{key}{}", String::from_utf8_lossy(&value)).to_ascii_lowercase();
        }
        Self(found)
    }

    /// In any letter case.
    pub(crate) fn has(&self, text: &str) -> bool {
        self.around(text).is_some()
    }

    pub(super) fn around(&self, text: &str) -> Option<&str> {
        let at = self.0.find(&text.to_ascii_lowercase())?;
        let start = self.0.floor_char_boundary(at.saturating_sub(300));
        Some(&self.0[start..self.0.floor_char_boundary(at + 300)])
    }
}
