// The plugin interface. `wasmcmd plugin build` writes this file again if it is missing.
// The structs are laid out as the component model wants them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// UTF-8, with no NUL at its end.
typedef struct { const char *bytes; size_t length; } Text;
typedef struct { const Text *items; size_t count; } Texts;
typedef struct { Text name, value; } Variable;
typedef struct { const Variable *items; size_t count; } Variables;

// Both are JSON objects.
typedef struct { Text inputs, outputs; } Snapshot;
typedef struct { Text kind, name, project, stack; } Subject;

// SECRET is hidden unless the plugin is allowed `secrets`. For UNKNOWN, answer for the worst case.
enum { BOOLEAN, NUMBER, TEXT, JSON, ASSET, SECRET, UNKNOWN };
typedef struct {
  bool present;
  _Alignas(8) uint8_t kind;
  union { bool boolean; double number; Text text; };
} Side;
typedef struct { Text path; Side before, after; } Change;
typedef struct { const Change *items; size_t count; } Changes;

enum { ABSTAIN, KEEP, SAVE, UPDATE, REPLACE, DELETE_THEN_CREATE, REFUSE };
// With no `paths` a plan speaks for every change. With an `error` the diff fails.
// What it points at must outlive plugin_diff: use the heap or static storage, not the stack.
typedef struct { uint8_t action; Text reason; Texts paths, commands; Variables variables; Text error; } Plan;

// You write this one.
Plan plugin_diff(Snapshot old, Snapshot next);

Changes wasmcmd_changes(void);
// For a provider's or a policy's decider, the verdict so far. Otherwise -1.
int wasmcmd_proposed(void);
// The decider's settings, as a JSON object.
Text wasmcmd_settings(void);
Subject wasmcmd_target(void);
void wasmcmd_log(Text message);

Text text(const char *string);
Text text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool text_is(Text text, const char *string);
// The string at a top-level key of JSON from wasmcmd, or `fallback`.
Text json_text(Text object, const char *key, const char *fallback);
