// The component model's calling convention, for this one world. `wasmcmd plugin build` writes this
// file again if it is missing.

package main

import (
	"encoding/binary"
	"maps"
	"math"
	"runtime/debug"
	"slices"
	"unsafe"
)

var (
	// The WASI adapter allocates before Go's runtime is up.
	early     [1 << 15]uint64
	earlyUsed uint32
	running   bool
	// Storing each block here keeps the compiler from putting it on the stack.
	latest []uint64
	le     = binary.LittleEndian
)

func init() {
	// A collection inside cabi_realloc would trap, and an instance lives for one call.
	debug.SetGCPercent(-1)
	running = true
}

//go:wasmexport cabi_realloc
func reallocate(old unsafe.Pointer, oldSize, align, size uint32) unsafe.Pointer {
	var fresh unsafe.Pointer
	if words := size/8 + 2; running {
		latest = make([]uint64, words)
		fresh = unsafe.Pointer(&latest[0])
	} else {
		fresh = unsafe.Pointer(&early[earlyUsed])
		earlyUsed += words
	}
	fresh = unsafe.Add(fresh, -uint32(uintptr(fresh))&(align-1))
	if oldSize > 0 {
		copy(unsafe.Slice((*byte)(fresh), size), unsafe.Slice((*byte)(old), oldSize))
	}
	return fresh
}

//go:wasmimport wasmcmd:plugin/context@0.1.0 changes
func hostChanges(result unsafe.Pointer)

//go:wasmimport wasmcmd:plugin/context@0.1.0 proposed
func hostProposed(result unsafe.Pointer)

//go:wasmimport wasmcmd:plugin/context@0.1.0 settings
func hostSettings(result unsafe.Pointer)

//go:wasmimport wasmcmd:plugin/context@0.1.0 target
func hostTarget(result unsafe.Pointer)

// Log shows a message beside the resource.
//
//go:wasmimport wasmcmd:plugin/context@0.1.0 log
func Log(message string)

func ask(function func(unsafe.Pointer)) []byte {
	result := reallocate(nil, 0, 8, 32)
	function(result)
	return unsafe.Slice((*byte)(result), 32)
}

// list reads a pointer and a count of items.
func list(at []byte, itemSize uint32) []byte {
	if count := le.Uint32(at[4:]); count > 0 {
		return unsafe.Slice((*byte)(unsafe.Add(nil, le.Uint32(at))), count*itemSize)
	}
	return nil
}

func text(at []byte) string { return string(list(at, 1)) }

func side(at []byte) Value {
	if at[0] == 0 {
		return Value{}
	}
	value, payload := Value{Kind: Kind(at[8] + 1)}, at[16:]
	switch value.Kind {
	case Boolean:
		value.Boolean = payload[0] != 0
	case Number:
		value.Number = math.Float64frombits(le.Uint64(payload))
	case Text, JSON, Asset:
		value.Text = text(payload)
	}
	return value
}

// Changes lists what differs, sorted by path.
func Changes() (changes []Change) {
	for each := range slices.Chunk(list(ask(hostChanges), 56), 56) {
		changes = append(changes, Change{text(each), side(each[8:]), side(each[32:])})
	}
	return changes
}

// Proposed is the verdict so far, for a provider's or a policy's decider.
func Proposed() (Action, bool) {
	result := ask(hostProposed)
	return Action(result[1]), result[0] != 0
}

// Settings is the decider's settings, as a JSON object.
func Settings() string { return text(ask(hostSettings)) }

// Target is the resource being decided.
func Target() Subject {
	result := ask(hostTarget)
	return Subject{text(result), text(result[8:]), text(result[16:]), text(result[24:])}
}

func place(data []byte) unsafe.Pointer {
	placed := reallocate(nil, 0, 8, uint32(len(data)))
	copy(unsafe.Slice((*byte)(placed), len(data)), data)
	return placed
}

func appendList(to, items []byte, count int) []byte {
	return le.AppendUint32(le.AppendUint32(to, uint32(uintptr(place(items)))), uint32(count))
}

func appendTexts(to []byte, texts ...string) []byte {
	for _, each := range texts {
		to = appendList(to, []byte(each), len(each))
	}
	return to
}

//go:wasmexport diff
func exportDiff(oldInputs, oldOutputs, newInputs, newOutputs string) unsafe.Pointer {
	plan, err := Diff(Snapshot{oldInputs, oldOutputs}, Snapshot{newInputs, newOutputs})
	if err != nil {
		return place(appendTexts([]byte{1, 0, 0, 0}, err.Error()))
	}
	var variables []byte
	for _, name := range slices.Sorted(maps.Keys(plan.Variables)) {
		variables = appendTexts(variables, name, plan.Variables[name])
	}
	result := appendTexts([]byte{0, 0, 0, 0, byte(plan.Action), 0, 0, 0}, plan.Reason)
	result = appendList(result, appendTexts(nil, plan.Paths...), len(plan.Paths))
	result = appendList(result, appendTexts(nil, plan.Commands...), len(plan.Commands))
	return place(appendList(result, variables, len(plan.Variables)))
}
