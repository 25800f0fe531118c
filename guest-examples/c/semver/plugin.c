// A patch keeps, a minor version updates, and a major version or a downgrade replaces.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "wasmcmd.h"

#define SHOW(text) (int)(text).length, (text).bytes

static bool parse(Text version, long parts[3]) {
  char *at = strndup(version.bytes, version.length);
  at += *at == 'v';
  for (int index = 0; index < 3 && isdigit((unsigned char)*at); index++) {
    parts[index] = strtol(at, &at, 10);
    if (*at != '.') return *at == '\0' || *at == '-' || *at == '+';
    at++;
  }
  return false;
}

static Plan judge(const Change *change) {
  Side before = change->before, after = change->after;
  Texts paths = {&change->path, 1};
  if (after.present && after.kind == UNKNOWN) {
    return (Plan){.action = REPLACE, .reason = text("the new version is not known yet"), .paths = paths};
  }
  if (!before.present || !after.present) return (Plan){.action = ABSTAIN};
  if (before.kind != TEXT || after.kind != TEXT) {
    return (Plan){.error = text_format("%.*s must be text; if it is secret, allow `secrets`", SHOW(change->path))};
  }
  long old[3] = {0}, next[3] = {0};
  if (!parse(before.text, old)) return (Plan){.error = text_format("not a version: %.*s", SHOW(before.text))};
  if (!parse(after.text, next)) return (Plan){.error = text_format("not a version: %.*s", SHOW(after.text))};
  int first = old[0] != next[0] ? 0 : old[1] != next[1] ? 1 : 2;
  bool down = next[first] < old[first];
  const char *kind = down ? "downgrade" : (const char *[]){"major bump", "minor bump", "patch bump"}[first];
  return (Plan){.action = down ? REPLACE : (uint8_t[]){REPLACE, UPDATE, KEEP}[first],
                .reason = text_format("%s: %.*s → %.*s", kind, SHOW(before.text), SHOW(after.text)),
                .paths = paths};
}

Plan plugin_diff(Snapshot old, Snapshot next) {
  (void)old, (void)next;
  Text wanted = json_text(wasmcmd_settings(), "path", "environment.VERSION");
  const char *path = strndup(wanted.bytes, wanted.length);
  Changes changes = wasmcmd_changes();
  for (size_t i = 0; i < changes.count; i++) {
    if (text_is(changes.items[i].path, path)) return judge(&changes.items[i]);
  }
  return (Plan){.action = ABSTAIN};
}
