import type { VNode } from "preact";

import type { Schemas } from "../types";
import { List } from "../ui/list";
import { Heading, When } from "../ui/parts";

export function Mail(): VNode {
  return (
    <>
      <Heading title="Waiting mail" about="What could not be sent yet. It is tried again until its link expires." />
      <List<Schemas["QueuedMail"]>
        target="~/mail"
        columns={[
          ["To", (it) => it.to],
          ["Since", (it) => <When time={it.created_at} />],
          ["Tries", (it) => it.attempts],
          ["Last error", (it) => it.last_error],
          ["Next try", (it) => <When time={it.next_attempt_at} />],
        ]}
        empty="No mail is waiting."
      />
    </>
  );
}
