// Sharing a client's book is a grant on it, of a role that is made when it is first needed.

import type { VNode } from "preact";

import { hasCode, path } from "../api";
import { usePlace } from "../place";
import type { Values } from "../types";
import { Action } from "../ui/action";
import type { Field } from "../ui/form";
import { choice } from "../ui/inputs";
import { Section } from "../ui/parts";
import { pick } from "../ui/picker";
import { GrantList } from "../views/grants";
import { subjects } from "../views/names";

const READING = ["address/get/*", "address/list/*", "address/export/contact"];
const ROLES: Record<string, string[]> = { "book-reader": READING, "book-editor": [...READING, "address/*/contact"] };

const FIELDS: Field[] = [
  { name: "subject", label: "With", input: pick(subjects), required: true },
  {
    name: "role",
    label: "Who may",
    input: choice([
      ["book-reader", "Read it"],
      ["book-editor", "Read it and edit its contacts"],
    ]),
  },
];

export function Sharing({ book }: { book: string }): VNode {
  const { api, may } = usePlace();
  const resource = `books/${book}`;
  async function share(grant: Values) {
    if (may("authz/set/role")) {
      const made = api.create(path`~/roles/${grant.role}`, { permissions: ROLES[grant.role] });
      await made.catch((error: unknown) => hasCode(error, "already_exists") || Promise.reject(error));
    }
    await api.post("~/grants", { ...grant, resource });
  }
  const action = (
    <Action
      label="Share"
      when={may("authz/create/grant")}
      fields={FIELDS}
      initial={{ role: "book-reader" }}
      run={share}
    />
  );
  return (
    <Section title="Shared with" about="Besides those whose role covers all books." actions={action}>
      <GrantList query={{ resource }} />
    </Section>
  );
}
