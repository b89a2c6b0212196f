package store

import (
	"context"
	"time"
)

// Delivery is a notice that is owed to a webhook.
type Delivery struct {
	Account string
	Webhook string
	Event   int64
	// Attempts counts the earlier tries.
	Attempts int
	Body     []byte
}

// AddDelivery owes a webhook a notice, in the same transaction as the event that it tells of.
func (t *Tx) AddDelivery(webhook string, event int64, body []byte) error {
	return t.run(`INSERT INTO deliveries (webhook, event, account, attempts, due_at, body) VALUES ($1, $2, $3, 0, 0, $4)`,
		webhook, event, t.account, string(body))
}

// DueDeliveries returns each webhook's oldest delivery, if that is due, so that notices arrive in order.
func (s *Store) DueDeliveries(ctx context.Context, now time.Time) ([]Delivery, error) {
	var due []Delivery
	var d Delivery
	err := each(ctx, s.readers, `SELECT account, webhook, event, attempts, body FROM deliveries
		WHERE due_at <= $1 AND (webhook, event) IN (SELECT webhook, MIN(event) FROM deliveries GROUP BY webhook)`,
		[]any{now.UnixMicro()}, []any{&d.Account, &d.Webhook, &d.Event, &d.Attempts, &d.Body}, func() error {
			due = append(due, d)
			return nil
		})
	return due, err
}

// ClaimDelivery takes the next attempt, unless another replica has. It falls due again at until.
func (t *Tx) ClaimDelivery(d Delivery, until time.Time) (claimed bool, err error) {
	return t.exec(`UPDATE deliveries SET attempts = attempts + 1, due_at = $1 WHERE webhook = $2 AND event = $3 AND attempts = $4`,
		until.UnixMicro(), d.Webhook, d.Event, d.Attempts)
}

// PostponeDelivery sets when a delivery is tried next.
func (t *Tx) PostponeDelivery(d Delivery, until time.Time) error {
	return t.run(`UPDATE deliveries SET due_at = $1 WHERE webhook = $2 AND event = $3`, until.UnixMicro(), d.Webhook, d.Event)
}

// DeleteDeliveries drops what a webhook is owed, up to and including an event.
func (t *Tx) DeleteDeliveries(webhook string, upTo int64) error {
	return t.run(`DELETE FROM deliveries WHERE webhook = $1 AND event <= $2`, webhook, upTo)
}
