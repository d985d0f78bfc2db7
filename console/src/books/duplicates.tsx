// Contacts that are likely one person, side by side.

import type { VNode } from "preact";

import { path } from "../api";
import { t } from "../messages";
import { usePlace } from "../place";
import type { Schemas } from "../types";
import { Action } from "../ui/action";
import { Paged, usePages } from "../ui/list";
import { ContactFacts, Photo, contactPath } from "./contact";

function Alike({ reasons, contacts, canMerge }: Schemas["Duplicates"] & { canMerge: boolean }): VNode {
  const { api, link } = usePlace();
  const labels = { email: t("email"), name: t("ui.name"), phone: t("ui.contact.phone") };
  return (
    <>
      <p class="hint">{t("ui.duplicates.shared", { reasons: reasons.map((it) => labels[it]).join(", ") })}</p>
      <ul class="cards">
        {contacts.map((contact) => (
          <li key={contact.id}>
            <a class="person" href={link("books", contact.book, "contacts", contact.id)}>
              <Photo of={contact} /> {contact.full_name}
            </a>
            <ContactFacts of={contact} />
            <Action
              label={t("ui.duplicates.merge")}
              when={canMerge}
              warning={`${t("ui.duplicates.warning")} ${t("ui.final")}`}
              run={() =>
                api.post(`${contactPath(contact)}/merge`, {
                  others: contacts.filter((it) => it !== contact).map((it) => it.id),
                })
              }
            />
          </li>
        ))}
      </ul>
    </>
  );
}

export function Duplicates({ book, canMerge }: { book: string; canMerge: boolean }): VNode {
  const { api } = usePlace();
  const pages = usePages<Schemas["Duplicates"]>(book, (paging) => api.get(path`~/books/${book}/duplicates`, paging));
  return (
    <Paged pages={pages} empty={t("ui.none")}>
      {(all) => all.map((it) => <Alike key={it.contacts[0]?.id} {...it} canMerge={canMerge} />)}
    </Paged>
  );
}
