// The one dialog and the one notice. They outlast the view that opens them, so that a secret which
// is shown only once stays when that view changes.

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

interface Dialog {
  title: string;
  body: ComponentChildren;
  number: number;
}

const NOTICE_MILLISECONDS = 4000;

let setDialog: (dialog?: Dialog) => void;
let setNotice: (notice?: { text: string }) => void;
let opened = 0;

export const openDialog = (title: string, body: ComponentChildren): void =>
  setDialog({ title, body, number: ++opened });
export const closeDialog = (): void => setDialog(undefined);
export const notify = (text: string): void => setNotice({ text });

export function Overlays(): VNode {
  const [dialog, ownSetDialog] = useState<Dialog>();
  const [notice, ownSetNotice] = useState<{ text: string }>();
  [setDialog, setNotice] = [ownSetDialog, ownSetNotice];
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    element.current?.close();
    if (dialog) element.current?.showModal();
  }, [dialog]);
  useEffect(() => {
    const timer = setTimeout(setNotice, NOTICE_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [notice]);
  useEffect(() => {
    // A form belongs to its view, which may have been in another client.
    const closeForm = () => element.current?.querySelector("input, .solid") && closeDialog();
    addEventListener("hashchange", closeForm);
    return () => removeEventListener("hashchange", closeForm);
  }, []);
  return (
    <>
      <dialog ref={element} aria-labelledby="dialog-title" onClose={() => element.current?.open || closeDialog()}>
        {dialog && (
          <div key={dialog.number}>
            <h2 id="dialog-title">{dialog.title}</h2>
            {dialog.body}
          </div>
        )}
      </dialog>
      <div class="notices" role="status">
        {notice && <p>{notice.text}</p>}
      </div>
    </>
  );
}
