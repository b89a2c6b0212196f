package store

import (
	"context"

	"kedge/internal/protocol"
)

// AddPreviewAnswer keeps a machine's first answer to a preview.
func (t *Tx) AddPreviewAnswer(preview, machine string, units []protocol.Unit) error {
	body, err := pack(units)
	if err != nil {
		return err
	}
	return t.run(`INSERT INTO preview_answers (preview, machine, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		preview, machine, body)
}

// DeletePreviewAnswers drops all answers to a preview.
func (t *Tx) DeletePreviewAnswers(preview string) error {
	return t.run(`DELETE FROM preview_answers WHERE preview = $1`, preview)
}

// SharedAnswer is a plan and the machines that gave exactly it.
type SharedAnswer struct {
	Units    []protocol.Unit
	Machines []string
}

// PreviewAnswers returns the distinct answers to a preview.
func (s *Store) PreviewAnswers(ctx context.Context, preview string) ([]*SharedAnswer, error) {
	var answers []*SharedAnswer
	byBody := map[string]*SharedAnswer{}
	var machine string
	var body []byte
	err := each(ctx, s.history, `SELECT machine, body FROM preview_answers WHERE preview = $1`, []any{preview},
		[]any{&machine, &body}, func() error {
			if answer, seen := byBody[string(body)]; seen {
				answer.Machines = append(answer.Machines, machine)
				return nil
			}
			answer := &SharedAnswer{Machines: []string{machine}}
			answers, byBody[string(body)] = append(answers, answer), answer
			return unpack(body, &answer.Units)
		})
	return answers, err
}
