// Package cloudinit reads user-data as cloud-init does, and works out what it sets on a machine.
package cloudinit

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/script"
	"kedge/internal/boundary/setting"
	"kedge/internal/boundary/source"
	"kedge/internal/boundary/tree"
)

// Clouds take at most 64 KiB of user-data, which these limits leave far behind.
const (
	maxInflated = 64 << 20
	maxLayers   = 16
	maxParts    = 1000
)

// UserData is the user-data of one machine.
type UserData struct {
	Data string
	// At is where Data stands, and the position of whatever cannot be traced to a line of its own.
	At boundary.Position
	// Trace finds where a text inside Data was written. It returns nil if it does not know.
	// Without Trace, Data is the whole of At.File, and lines count as they do once that is decompressed.
	Trace func(text string) source.Locator
	// Sensitive keeps all of Data out of reports and errors.
	Sensitive bool
}

// ReadFile reads user-data that has a file of its own.
func ReadFile(file, data string) (boundary.Record, error) {
	machine, unknown, err := Read(UserData{Data: data, At: boundary.Position{File: file}})
	return boundary.Record{Machines: []boundary.Machine{machine}, Unknown: unknown}, err
}

// Read returns the machine that user-data describes, and the parts of it that cannot be read.
func Read(u UserData) (boundary.Machine, []boundary.Note, error) {
	r := &reader{UserData: u, list: &setting.List{Sensitive: u.Sensitive}, inflatable: maxInflated}
	err := r.unwrap(u.Data, nil, 0)
	if err == nil {
		err = r.boot()
	}
	if err != nil && u.Sensitive {
		err = u.At.Errorf("cannot read the user-data, and cannot say why because it is sensitive")
	}
	return boundary.Machine{Names: r.names, At: u.At, Definitions: r.list.Definitions}, r.list.Unknown, err
}

// Recognises reports whether data starts as user-data does, plainly or in base64.
func Recognises(data string) bool {
	if decoded, err := source.Base64(data[:min(len(data), 1024)]); len(decoded) > 8 || err == nil {
		data = decoded
	}
	return sniff(source.Text(data[:min(len(data), 1024)])) != ""
}

type reader struct {
	UserData
	list *setting.List
	// inflatable is how many more bytes may be decompressed.
	inflatable int
	parts      int
	names      []string
	// whole is Data without the encodings that wrap all of it.
	whole string

	// config is every cloud-config part, merged. The scripts run before it and after it.
	config      *tree.Node
	early, late []func()
	dropped     []droppedScript
}

// The types of a part.
const (
	typeGzip      = "application/gzip"
	typeMIME      = "message/rfc822"
	typeConfig    = "text/cloud-config"
	typeArchive   = "text/cloud-config-archive"
	typeScript    = "text/x-shellscript"
	typeBoothook  = "text/cloud-boothook"
	typeJinja     = "text/jinja2"
	typeInclude   = "text/x-include-url"
	typeUnhandled = "text/part-handler"
)

// sniff tells the type of a part from how it starts.
func sniff(text string) string {
	text = strings.TrimLeft(text, " \t\n")
	start := strings.ToLower(text[:min(len(text), 32)])
	for _, known := range [][2]string{
		{"#cloud-config-archive", typeArchive}, {"#cloud-config-jsonp", typeUnhandled}, {"#cloud-config", typeConfig},
		{"#!", typeScript}, {"#cloud-boothook", typeBoothook}, {"## template:", typeJinja}, {"#include", typeInclude},
		{"#part-handler", typeUnhandled}, {"content-type:", typeMIME}, {"mime-version:", typeMIME},
	} {
		if strings.HasPrefix(start, known[0]) {
			return known[1]
		}
	}
	if strings.HasPrefix(text, "\x1f\x8b") {
		return typeGzip
	}
	return ""
}

// unwrap takes off one layer of encoding, or reads the part that is left. Only a part of MIME has a header.
func (r *reader) unwrap(data string, header textproto.MIMEHeader, depth int) error {
	if depth > maxLayers {
		return r.At.Errorf("the user-data is wrapped in more than %d layers", maxLayers)
	}
	if header == nil && r.parts == 0 {
		r.whole = data
	}
	written := data
	if strings.EqualFold(header.Get("Content-Transfer-Encoding"), "base64") && !source.HasHole(data) {
		var err error
		if data, err = source.Base64(data); err != nil {
			return r.At.Errorf("cannot decode a part of the user-data: %w", err)
		}
	}
	text := source.Text(data)
	kind, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	switch kind {
	case "", "text/plain", "text/x-not-multipart", "application/octet-stream", "application/x-gzip":
		kind = sniff(text)
	case typeScript: // tools label parts so by default, and cloud-init looks inside
		kind = cmp.Or(sniff(text), kind)
	}
	switch {
	case kind == typeGzip:
		inflated, err := r.inflate(data, r.At)
		if err != nil {
			return err
		}
		return r.unwrap(inflated, nil, depth+1)
	case kind == typeMIME:
		return r.message(data, depth+1)
	case strings.HasPrefix(kind, "multipart/"):
		return r.multipart(data, parameters["boundary"], depth+1)
	case kind == "" && header == nil:
		if decoded, err := source.Base64(text); err == nil && sniff(source.Text(decoded)) != "" {
			return r.unwrap(decoded, nil, depth+1)
		}
	}
	locate := r.trace(written)
	if written != data {
		locate = source.At(locate(1))
	}
	return r.part(kind, text, cmp.Or(header.Get("Merge-Type"), header.Get("X-Merge-Type")), locate, depth)
}

func (r *reader) trace(text string) source.Locator {
	if r.Trace == nil {
		if before, _, found := strings.Cut(r.whole, text); found {
			return source.In(r.At.File).From(strings.Count(before, "\n") + 1)
		}
	} else if locate := r.Trace(text); locate != nil {
		return locate
	}
	return source.At(r.At)
}

// count accounts for one more part.
func (r *reader) count() error {
	if r.parts++; r.parts > maxParts {
		return r.At.Errorf("the user-data has more than %d parts", maxParts)
	}
	return nil
}

func (r *reader) inflate(data string, at boundary.Position) (string, error) {
	inflated, err := source.Gunzip(data, r.inflatable)
	if errors.Is(err, source.ErrTooLarge) {
		err = fmt.Errorf("the user-data holds more than %d MiB", maxInflated>>20)
	}
	if err != nil {
		return "", at.Errorf("cannot decompress: %w", err)
	}
	r.inflatable -= len(inflated)
	return inflated, nil
}

func (r *reader) message(data string, depth int) error {
	stream := bufio.NewReader(strings.NewReader(strings.TrimLeft(data, "\ufeff \t\r\n")))
	header, err := textproto.NewReader(stream).ReadMIMEHeader()
	if err != nil {
		return r.At.Errorf("cannot read the MIME header of the user-data: %w", err)
	}
	body, _ := io.ReadAll(stream) // it reads from memory
	return r.unwrap(string(body), header, depth)
}

func (r *reader) multipart(data, separator string, depth int) error {
	// Go takes the line ending of the first separator for all of them, and cloud-init does not.
	mark := "--" + separator
	data = strings.ReplaceAll(data, "\r\n"+mark, "\n"+mark)
	data = strings.NewReplacer(mark+"\r\n", mark+"\n", mark+"--\r\n", mark+"--\n").Replace(data)
	parts := multipart.NewReader(strings.NewReader(data), separator)
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the closing separator is missing
			return nil
		}
		var body []byte
		if err == nil {
			body, err = io.ReadAll(part)
		}
		if err != nil {
			return r.At.Errorf("cannot read the parts of the user-data: %w", err)
		}
		if err := r.count(); err != nil {
			return err
		}
		if err := r.unwrap(string(body), part.Header, depth); err != nil {
			return err
		}
	}
}

func (r *reader) part(kind, text, mergeType string, locate source.Locator, depth int) error {
	if first, rest, _ := strings.Cut(text, "\n"); kind == typeJinja || sniff(first) == typeJinja {
		if strings.Contains(rest, "{%") || strings.Contains(rest, "{#") {
			r.list.Unreadable(locate(1), "a Jinja template with statements is rendered only at boot")
			return nil
		}
		text, locate = withoutExpressions(rest), locate.From(2)
		kind = sniff(text)
	}
	run := func() { script.Read(r.list, text, locate) }
	switch {
	case strings.TrimSpace(text) == "":
	case kind == typeConfig:
		return r.cloudConfig(text, mergeType, locate)
	case kind == typeArchive:
		return r.archive(text, locate, depth+1)
	case kind == typeBoothook:
		r.early = append(r.early, run)
	case strings.HasPrefix(kind, typeScript):
		r.late = append(r.late, run)
	case kind == typeInclude:
		r.list.Unreadable(locate(1), "#include fetches more user-data at boot")
	case source.HasHole(text):
		r.list.Unreadable(locate(1), "the user-data is not known until apply")
	default:
		r.list.Unreadable(locate(1), "this user-data is neither a #cloud-config nor a script")
	}
	return nil
}

// withoutExpressions puts a hole in the place of each {{ expression }} of Jinja.
func withoutExpressions(text string) string {
	pieces := strings.Split(text, "{{")
	for i := 1; i < len(pieces); i++ {
		_, pieces[i], _ = strings.Cut(pieces[i], "}}")
	}
	return strings.Join(pieces, source.Hole)
}

// archive reads the form of multipart user-data that is written as a YAML list.
func (r *reader) archive(text string, locate source.Locator, depth int) error {
	parts, err := tree.YAML(text, locate)
	if err != nil {
		return err
	}
	for _, part := range parts.Items() {
		content := cmp.Or(part.Get("content"), part)
		if depth > maxLayers || !content.Is(tree.String, tree.Bare) {
			return part.At.Errorf("expected a part with content")
		}
		if err := r.count(); err != nil {
			return err
		}
		kind := cmp.Or(part.Get("type").String(), sniff(content.Text), typeConfig)
		if err := r.part(kind, content.Text, "", linesOf(content), depth); err != nil {
			return err
		}
	}
	return nil
}

func linesOf(node *tree.Node) source.Locator {
	if node.LineAt != nil {
		return node.LineAt
	}
	return source.At(node.At)
}
