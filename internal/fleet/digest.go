package fleet

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"kedge/internal/manifest"
	"kedge/internal/schema"
)

func digestOf(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// resourceDigest covers the fields of desired, each in its one spelling, and content by its hash.
func resourceDigest(in *instance, v schema.Values) string {
	encoded := appendText(make([]byte, 0, 512), string(in.ref.Type))
	for _, field := range in.from.fields.Fields {
		value := v[field.Name]
		if isDefault := field.Name == "state" && value == "present"; value != nil && !isDefault && !field.Is(schema.Outer) {
			encoded = appendValue(appendText(encoded, field.Name), value)
		}
	}
	return digestOf(append(encoded, in.deferred...))
}

func appendValue(out []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return appendText(append(out, 's'), value)
	case schema.Pending:
		return appendValue(append(out, 'p'), value.Written)
	case manifest.Mode:
		return binary.AppendUvarint(append(out, 'm'), uint64(value))
	case *manifest.Content:
		if value == nil {
			return append(out, '-')
		}
		return append(append(out, 'c'), value.Sum[:]...)
	case []string:
		return appendList(out, value, appendText)
	case []manifest.Ref:
		return appendList(out, value, appendRef)
	case map[string]string:
		return appendList(out, slices.Sorted(maps.Keys(value)), func(out []byte, key string) []byte {
			return appendText(appendText(out, key), value[key])
		})
	case map[string]any, []any:
		encoded, _ := json.Marshal(value) // nested values have JSON's types
		return appendText(append(out, 'j'), string(encoded))
	case []manifest.TreeEntry:
		return appendList(out, value, func(out []byte, entry manifest.TreeEntry) []byte {
			return strconv.AppendBool(appendValue(appendText(appendText(out, entry.Path), entry.Target), entry.Content), entry.Executable)
		})
	}
	return appendText(append(out, 'v'), fmt.Sprint(value))
}

func appendList[T any](out []byte, list []T, appendItem func([]byte, T) []byte) []byte {
	out = binary.AppendUvarint(append(out, 'l'), uint64(len(list)))
	for _, item := range list {
		out = appendItem(out, item)
	}
	return out
}

func appendRef(out []byte, ref manifest.Ref) []byte {
	return appendText(appendText(out, ref.Use+string(ref.Type)), ref.Name)
}

func manifestDigest(resources []*manifest.Resource) string {
	return digestOf(appendList(make([]byte, 0, 128*len(resources)), resources, func(out []byte, r *manifest.Resource) []byte {
		out = append(appendRef(out, r.Ref), r.Digest...)
		for _, refs := range [][]manifest.Ref{r.Requires, r.RestartOn, r.ReloadOn} {
			out = appendList(out, refs, appendRef)
		}
		return strconv.AppendBool(strconv.AppendBool(out, r.RebootRequired), r.ReportDrift)
	}))
}
