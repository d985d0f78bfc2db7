//! The service of the tutorial, in `docs/tutorial.md`.

use ebl::prelude::*;

#[record("note", owner = author)]
struct Note {
    id: String,
    author: String,
    text: String,
}

struct Notes;

#[service("note", owned_records)]
impl Notes {
    /// Write a note.
    #[operation("note/create/note", post = "~/notes")]
    async fn create(text: String, cx: &Context) -> Result<Versioned<Note>> {
        let author = cx.caller().id().into();
        cx.records().create(Note { id: new_id("not"), author, text }).await
    }

    /// List notes.
    #[operation("note/list/note", get = "~/notes", filtered)]
    async fn list(paging: Paging, cx: &Context) -> Result<Page<Note>> {
        cx.records().page(&paging).await
    }
}

fn main() -> std::process::ExitCode {
    App::new().service(Workers::pool(16, || Notes)).run()
}
