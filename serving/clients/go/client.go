// Package widedeep calls a model on TensorFlow Serving or on `widedeep serve`, over gRPC.
//
// An error that comes from the server or the connection carries a gRPC status, which status.Code
// reads. A row that cannot be encoded gives a [*RowError].
//
// A request is repeated up to three times on Unavailable, and for as long as the call has time
// while TensorFlow Serving has no free thread. If a version with another schema answers, the rows
// are encoded and sent again; after five attempts the call fails with Aborted.
package widedeep

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"widedeep.example/client/internal/wire"
)

const retryPolicy = `{"methodConfig": [{"name": [{}], "retryPolicy": {
	"maxAttempts": 4, "initialBackoff": "0.1s", "maxBackoff": "1s", "backoffMultiplier": 2,
	"retryableStatusCodes": ["UNAVAILABLE"]}}]}`

// Options configure a [Client]. The zero value calls the newest version without TLS.
type Options struct {
	// Version is the number of the version to call. By default the newest answers.
	Version *int64
	// Label is a version label, instead of a number. By default there is none.
	Label string
	// Signature scores rows and Examples. By default it is "predict", or "serving_default" if the
	// model has no "predict". [Client.Recommend] does not use it.
	Signature string
	// Timeout limits a call whose context has no deadline, and is 10 s by default. It covers all
	// the call's requests together, so allow more for a very large input.
	Timeout time.Duration
	// TLS secures the connection. By default it is not encrypted.
	TLS *tls.Config
	// DialOptions add interceptors, credentials and the like. By default there are none.
	DialOptions []grpc.DialOption
	// BatchSize is the most rows in one request, 1000 by default. An input of more rows, or of over
	// 2 MiB, is split, and one version scores all its parts.
	BatchSize int
	// AllowSimilarKeys ignores an unknown key that looks like a misspelling of an absent feature.
	// By default that is an error.
	AllowSimilarKeys bool
}

// Client calls one model. It is safe for concurrent use.
type Client struct {
	conn    *grpc.ClientConn
	name    string
	options Options
	known   refresher
}

// VersionStatus describes one version of a model.
type VersionStatus struct {
	Version int64
	State   string // START, LOADING, AVAILABLE, UNLOADING or END
	Error   string // why it failed to load
}

// NewClient returns a client for the model at target, "host:port". It connects on first use.
func NewClient(target, modelName string, options Options) (*Client, error) {
	if options.Version != nil && options.Label != "" {
		return nil, errors.New("give a version or a label, not both")
	}
	if options.Timeout < 0 || options.BatchSize < 0 {
		return nil, fmt.Errorf("Timeout and BatchSize must not be negative; received %v and %d", options.Timeout, options.BatchSize)
	}
	if options.Version != nil {
		options.Version = new(*options.Version) // the caller may reuse its variable
	}
	security := insecure.NewCredentials()
	if options.TLS != nil {
		security = credentials.NewTLS(options.TLS)
	}
	// By default a connection waits up to two minutes before it looks for a restarted server.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	conn, err := grpc.NewClient(target, append([]grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(retryPolicy),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		// By default a request above 256 KiB is not kept, and so cannot be repeated.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32), grpc.MaxRetryRPCBufferSize(math.MaxInt32)),
	}, options.DialOptions...)...)
	if err != nil {
		return nil, err
	}
	client := &Client{conn: conn, name: modelName, options: options}
	client.known.fetch = func(ctx context.Context) (*model, error) { return client.describe(ctx, options.Version) }
	return client, nil
}

// Close closes the connection.
func (c *Client) Close() error {
	c.known.close()
	return c.conn.Close()
}

// Predict scores a row or a slice of rows, encoded by the schema of the version that answers.
//
// A row is a [Row], another map with string keys, or a struct. A struct field's tag names its
// feature: `widedeep:"age"`. With `widedeep:"age,omitempty"` its zero value is missing, and with
// `widedeep:"-"` it is left out. Keys that the model does not read are ignored, unless they look
// like a misspelling of an absent feature. For no rows, each output has zero rows.
func (c *Client) Predict(ctx context.Context, rows any) (*Result, error) {
	return c.score(ctx, c.options.Signature, func(known *model) (encoded, error) {
		examples, err := known.schema.encode(rows, known.schema.fields(), c.options.AllowSimilarKeys)
		return encoded{examples: examples}, err
	})
}

// Rank scores the candidates of one request, and sends what they share only once.
//
// The context, shared, is one row, and candidates are a slice of rows, as for [Client.Predict]. The
// result is that of Predict on each candidate with the context's values for the keys that it lacks.
// A candidate's own value wins, even nil. If no candidate gives a feature, the call is refused.
func (c *Client) Rank(ctx context.Context, shared, candidates any) (*Result, error) {
	signature := c.options.Signature
	if signature == rankSignature {
		signature = ""
	}
	return c.score(ctx, signature, func(known *model) (encoded, error) {
		hasRank := known.signatures[rankSignature] != nil && known.schema != nil && len(known.schema.Context) > 0
		return known.schema.encodeCandidates(shared, candidates, hasRank && cmp.Or(signature, "predict") == "predict", c.options.AllowSimilarKeys)
	})
}

// Recommend returns the best k items of the model's catalogue for one user.
//
// The context, user, is one row, as for [Client.Rank]. It must have the user's whole history, oldest
// first, which is an empty slice for a new user. exclude is nil, an item's id, or a slice of ids.
// k is from 1 to 1000, and the answer is shorter if the catalogue runs out. At most 100,000 ids
// can be excluded. A model without a catalogue gives FailedPrecondition.
func (c *Client) Recommend(ctx context.Context, user any, k int, exclude any) (*Recommendation, error) {
	ids, isList := plain(exclude).([]any)
	if !isList {
		ids = []any{exclude}
	}
	if k < 1 || k > maxK {
		return nil, fmt.Errorf("k must be from 1 to %d; received %d", maxK, k)
	} else if len(ids) > maxExcluded {
		return nil, fmt.Errorf("exclude may hold %d items; received %d", maxExcluded, len(ids))
	}
	result, err := c.score(ctx, recommendSignature, func(known *model) (encoded, error) {
		example, err := known.schema.encodeUser(user, k, ids, c.options.AllowSimilarKeys)
		return encoded{examples: [][]byte{example}}, err
	})
	if err != nil {
		return nil, err
	}
	return readRecommendation(result)
}

// PredictExamples scores serialized tf.Examples. They are sent as they are, with no check of their keys.
func (c *Client) PredictExamples(ctx context.Context, examples [][]byte) (*Result, error) {
	return c.score(ctx, c.options.Signature, func(*model) (encoded, error) { return encoded{examples: examples}, nil })
}

// PredictTensors calls any signature with its named inputs, in one request. The inputs are not
// split, so keep them within the server's limits.
func (c *Client) PredictTensors(ctx context.Context, signature string, inputs map[string]Tensor) (*Result, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	messages := make(map[string]*wire.TensorProto, len(inputs))
	empty := len(inputs) > 0
	for name, tensor := range inputs {
		empty = empty && len(tensor.Shape) > 0 && tensor.Shape[0] == 0
		var err error
		if messages[name], err = tensor.toWire(); err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
	}
	if !empty {
		return c.predict(ctx, c.options.Version, signature, messages)
	}
	version, signatures, err := c.signatures(ctx, c.options.Version)
	if err != nil {
		return nil, err
	} else if signature = cmp.Or(signature, "serving_default"); signatures[signature] == nil {
		return nil, status.Errorf(codes.FailedPrecondition, "the model has no signature %q", signature)
	}
	return noRows(version, signatures[signature])
}

// Schema fetches the model's schema. It is nil if widedeep did not export the model.
func (c *Client) Schema(ctx context.Context) (*Schema, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	known, err := c.learn(ctx, c.options.Version)
	if err != nil || known.schema == nil {
		return nil, err
	}
	return ParseSchema([]byte(known.schemaJSON)) // a copy, which the caller may change
}

// Status lists the versions that the server knows, or only the one in [Options].
func (c *Client) Status(ctx context.Context) ([]VersionStatus, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	request, reply := &wire.GetModelStatusRequest{ModelSpec: c.spec(c.options.Version)}, &wire.GetModelStatusResponse{}
	if err := c.invoke(ctx, "ModelService/GetModelStatus", request, reply); err != nil {
		return nil, err
	}
	return mapSlice(reply.ModelVersionStatus, func(one *wire.ModelVersionStatus) VersionStatus {
		return VersionStatus{one.Version, one.State.String(), one.GetStatus().GetErrorMessage()}
	}), nil
}

// WaitUntilReady returns once the server is up and has loaded the model. It waits until the
// deadline of ctx, or else for the Timeout of [Options].
func (c *Client) WaitUntilReady(ctx context.Context) error {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	var last error
	for {
		_, _, err := c.signatures(ctx, c.options.Version)
		// A label is an invalid argument until the server's config assigns it.
		switch code := status.Code(err); {
		case code == codes.Unavailable, code == codes.NotFound, code == codes.InvalidArgument, isBusy(err):
			last = err
		case code == codes.DeadlineExceeded:
			return status.Errorf(codes.DeadlineExceeded, "the model %q is not ready: %v", c.name, cmp.Or(last, err))
		default:
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (c *Client) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, cmp.Or(c.options.Timeout, 10*time.Second))
}

func (c *Client) spec(version *int64) *wire.ModelSpec {
	spec := &wire.ModelSpec{Name: c.name}
	if version != nil {
		spec.VersionChoice = &wire.ModelSpec_Version{Version: &wire.Int64Value{Value: *version}}
	} else if c.options.Label != "" {
		spec.VersionChoice = &wire.ModelSpec_VersionLabel{VersionLabel: c.options.Label}
	}
	return spec
}

func (c *Client) predict(ctx context.Context, version *int64, signature string, inputs map[string]*wire.TensorProto) (*Result, error) {
	request, reply := &wire.PredictRequest{ModelSpec: c.spec(version), Inputs: inputs}, &wire.PredictResponse{}
	request.ModelSpec.SignatureName = signature
	err := c.invoke(ctx, "PredictionService/Predict", request, reply)
	if err != nil {
		return nil, err
	}
	result := &Result{Version: reply.GetModelSpec().GetVersion().GetValue(), Outputs: map[string]Tensor{}}
	for name, message := range reply.Outputs {
		if result.Outputs[name], err = fromWire(message); err != nil {
			return nil, status.Errorf(codes.Internal, "output %q: %v", name, err)
		}
	}
	return result, nil
}
