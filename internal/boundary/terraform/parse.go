package terraform

import (
	"runtime"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/sync/errgroup"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

func (e *evaluator) parse(file string) (*hclsyntax.Body, error) {
	data, err := source.Read(file)
	if err != nil {
		return nil, err
	}
	text := source.Text(data)
	if line := source.TooDeep(text); line > 0 {
		return nil, source.In(file)(line).Errorf("the file is nested too deeply")
	}
	if body := e.parseInPieces(file, text); body != nil {
		return body, nil
	}
	return e.parsePiece(file, text, hcl.InitialPos)
}

func (e *evaluator) parsePiece(file, text string, start hcl.Pos) (*hclsyntax.Body, error) {
	parsed, problems := hclsyntax.ParseConfig([]byte(text), file, start)
	if problems.HasErrors() {
		return nil, syntaxError(file, problems)
	}
	body, _ := parsed.Body.(*hclsyntax.Body) // this parser makes no other kind
	e.adapt(body)
	return body, nil
}

// parseInPieces parses a large file a few blocks at a time, since the parser holds every token of its input,
// and spends most of its time growing that list. It returns nil for a file that must be parsed whole.
func (e *evaluator) parseInPieces(file, text string) *hclsyntax.Body {
	const pieceSize, blockEnd = 16 << 10, "\n}\n"
	var bodies []*hclsyntax.Body
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for next := hcl.InitialPos; next.Byte < len(text); {
		start, piece, body := next, text[next.Byte:], &hclsyntax.Body{}
		if end := strings.Index(piece[min(pieceSize, len(piece)):], blockEnd); end >= 0 {
			piece = piece[:pieceSize+end+len(blockEnd)]
		}
		next.Byte, next.Line = next.Byte+len(piece), next.Line+strings.Count(piece, "\n")
		bodies = append(bodies, body)
		group.Go(func() error {
			parsed, err := e.parsePiece(file, piece, start)
			if err == nil {
				*body = *parsed
			}
			return err
		})
	}
	// A cut inside a heredoc, a comment or a block leaves it open, which is an error.
	if group.Wait() != nil {
		return nil
	}
	whole := &hclsyntax.Body{}
	for _, body := range bodies {
		if len(body.Attributes) > 0 {
			return nil
		}
		whole.Blocks = append(whole.Blocks, body.Blocks...)
	}
	return whole
}

func syntaxError(file string, problems hcl.Diagnostics) error {
	problem, at := problems[0], boundary.Position{File: file}
	if problem.Subject != nil {
		at = position(*problem.Subject)
	}
	return at.Errorf("%s: %s", problem.Summary, problem.Detail)
}
