package terraform

import (
	"mime/multipart"
	"net/textproto"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"kedge/internal/boundary/source"
)

// render does the work of cloudinit_config: it joins the parts of user-data into one MIME message.
func (s *scope) render(block *hclsyntax.Block, names bindings) cty.Value {
	var message strings.Builder
	var marks []cty.ValueMarks
	parts := multipart.NewWriter(&message)
	_ = parts.SetBoundary("kedge-part-of-cloudinit-config") // it is a valid one
	message.WriteString("Content-Type: multipart/mixed; boundary=" + parts.Boundary() + "\r\n\r\n")
	for _, part := range s.nested(block.Body, names) {
		if part.kind != "part" {
			continue
		}
		field := func(name string) string {
			value, valueMarks := s.attribute(part.body, name, part.names).Unmark()
			marks = append(marks, valueMarks)
			if value.IsNull() {
				return ""
			}
			return text(value)
		}
		// Writing to memory cannot fail.
		body, _ := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {field("content_type")}, "X-Merge-Type": {field("merge_type")}})
		content := field("content")
		if s.origins[content] == nil {
			s.origins[content] = source.At(part.at)
		}
		_, _ = body.Write([]byte(content))
	}
	_ = parts.Close()
	return cty.StringVal(veil(message.String())).WithMarks(marks...)
}
