package widedeep

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	firstBusyPause   = 5 * time.Millisecond
	longestBusyPause = 200 * time.Millisecond
)

// isBusy reports whether TensorFlow Serving had no free thread. A message that is too large has the
// same code, so gRPC's retry policy cannot tell the two apart.
func isBusy(err error) bool {
	return status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), "Server Threadpool Exhausted")
}

// invoke sends a request, and repeats it while the server is busy and the deadline allows.
func (c *Client) invoke(ctx context.Context, method string, request, reply any) error {
	for mean := firstBusyPause; ; mean = min(2*mean, longestBusyPause) {
		err := c.conn.Invoke(ctx, "/tensorflow.serving."+method, request, reply)
		if !isBusy(err) {
			return err
		}
		// The pause varies by half either way, so that callers do not return together.
		pause := mean/2 + rand.N(mean)
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= pause {
			return err
		}
		select {
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		case <-time.After(pause):
		}
	}
}
