package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
)

// An operation sets result, which may be a, to what it makes of a and b.
type operation func(result, a, b *big.Int) *big.Int

// arithmetic folds whole numbers of 64 bits from the left. Its errors name no operand, which may be a secret.
func arithmetic(apply operation) func(*Scope, []any) (any, error) {
	return func(_ *Scope, args []any) (any, error) {
		var result *big.Int
		for i, arg := range args {
			text, _ := Text(arg)
			number, err := strconv.ParseInt(text, 10, 64)
			switch {
			case errors.Is(err, strconv.ErrRange):
				return nil, fmt.Errorf("argument %d does not fit in 64 bits", i+1)
			case err != nil:
				return nil, fmt.Errorf("argument %d is not a whole number", i+1)
			case i == 0:
				result = big.NewInt(number)
			case apply(result, result, big.NewInt(number)) == nil:
				return nil, errors.New("division by zero")
			case !result.IsInt64():
				return nil, errors.New("the result does not fit in 64 bits")
			}
		}
		// Only text can have an origin.
		if carried, is := rewrites.carry(result.String(), args).(*traced); is {
			return carried, nil
		}
		return json.Number(result.String()), nil
	}
}

// dividing makes an operation yield nil, and not panic, for a divisor of zero.
func dividing(divide operation) operation {
	return func(result, a, b *big.Int) *big.Int {
		if b.Sign() == 0 {
			return nil
		}
		return divide(result, a, b)
	}
}

func least(result, a, b *big.Int) *big.Int { return result.SetInt64(min(a.Int64(), b.Int64())) }

func greatest(result, a, b *big.Int) *big.Int { return result.SetInt64(max(a.Int64(), b.Int64())) }
