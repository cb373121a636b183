"""Answers to the builds' stages, as edits of the reference: (old, new), and what must be said."""

NO_ZERO = ("optimizer.zero_grad()", "pass", "zero_grad")
FLIPPED = ("loss.backward()", "(-loss).backward()", "sign is flipped")
LATE_ZERO = ("loss.backward()", "loss.backward(); optimizer.zero_grad()", "gradient was 0")

WRONG = {
    "play_episode": [
        ("done = terminated or truncated", "done = terminated", "truncated"),
        ("torch.multinomial(probs, 1)", "probs.argmax()", "likeliest"),
    ],
    "reinforce_update": [
        NO_ZERO,
        FLIPPED,
        LATE_ZERO,
        ("whiten(torch.tensor(returns))", "torch.tensor(returns)", "did not whiten"),
        ("discounted_returns(rewards, gamma)", "rewards", "its own reward"),
        (".log_softmax(dim=-1)", ".softmax(dim=-1)", "used probabilities"),
    ],
    "greedy_return": [
        (".argmax()", ".softmax(0).multinomial(1)", "Do not sample"),
        ("total / episodes", "total", "the sum"),
    ],
    "train_reinforce": [
        ("return policy", "pass", "Return the trained"),
        ("sum(totals) / len(totals)", "sum(totals)", "near 20"),
    ],
    "collect_steps": [
        ("torch.no_grad()", "torch.enable_grad()", "carry a gradient"),
        (" or not done", "", "within an episode"),
        ("log_probs[action]", "log_probs[action].exp()", "kept a probability"),
    ],
    "add_advantages": [
        ("torch.no_grad()", "torch.enable_grad()", "advantages or the returns carry a gradient"),
        ("*ends", "*ends[::-1]", "swapped `terminated`"),
        ("gamma, lam)\n", "lam, gamma)\n", "swapped γ"),
    ],
    "ppo_epochs": [
        NO_ZERO,
        ("loss = losses.mean()", "loss = -losses.mean()", "flipped"),
        ('part["log_prob"]', "log_probs", "through the old"),
        ('part["log_prob"]', "log_probs.detach()", "batch's `log_prob`"),
        ('"])[:, 0] -', '"]) -', "became a square"),
        ("torch.randperm", "torch.arange", "Shuffle"),
    ],
    "train_ppo": [
        ("return actor", "pass", "Return the trained"),
        (" / n_episodes", "", "near 20"),
    ],
    "read_prompts": [
        ("position_ids=positions, ", "", "positions count the padding"),
        ("width - len(prompt) :", ": len(prompt)", "padded on the right"),
        ("positions = ", "attention = (ids != 0).long(); positions = ", "also a real token"),
    ],
    "read_tokens": [
        ("position_ids=positions,", "", "position counts the padding"),
        ("torch.no_grad()", "torch.enable_grad()", "carry a gradient"),
    ],
    "generate": [
        ("if row in writing:", "if True:", "after the end token"),
        ("if row in writing:", "if row in writing and token != end:", "left out the end token"),
        ("logits / temperature", "logits * temperature", "multiplied"),
        ("if top_p < 1", "if False", "nucleus"),
        ("if not writing:", "if False:", "after every reply had ended"),
    ],
    "chat_row": [
        ("add_generation_prompt=True", "add_generation_prompt=False", "should spell"),
        (
            "return join_turns(contexts, replies, tokenizer.eos_token_id)",
            "ids, _ = join_turns(contexts, replies, tokenizer.eos_token_id); "
            "return ids, [True] * len(ids)",
            "marked a prompt",
        ),
    ],
    "pad_rows": [
        (": len(tokens)]", "-len(tokens) :]", "padded on the left"),
        (
            "return ids, attention, written",
            "return ids, attention, written | ~attention",
            "padding",
        ),
    ],
    "sft_update": [
        NO_ZERO,
        FLIPPED,
        ("sft_loss(logits,", "sft_loss(logits.roll(-1, 1),", "off by one"),
        ("int(written.sum())", "len(rows) // 2", "divide"),
        ("labels = ", "written = attention.clone(); written[:, 0] = 0; labels = ", "the prompt"),
        (
            "labels = ",
            "written |= ~attention; attention = attention | True; labels = ",
            "the padding",
        ),
    ],
    "train_sft": [
        ("log(sft_update(model, optimizer, rows))", "sft_update(model, optimizer, rows)", "`log`"),
        ("log(sft", "log(-sft", "step's loss"),
    ],
    "pair_rows": [
        ("return chosen, rejected", "return rejected, chosen", "swapped"),
        ('"content": worse', '"content": better', "one reply"),
    ],
    "written_log_probs": [
        ("logits[:, :-1]", "logits[:, 1:]", "off by one"),
        ("* written", "* attention", "kept the prompt"),
        ("* written", ".detach() * written", "no gradient"),
    ],
    "dpo_update": [
        NO_ZERO,
        ("torch.no_grad()", "torch.enable_grad()", "reached the reference"),
        ("rewards[:count], rewards[count:]", "rewards[count:], rewards[:count]", "flipped"),
        ("preference + imitation", "preference", "left out the SFT"),
    ],
    "train_dpo": [
        ("copy.deepcopy(model)", "model", "reference changes"),
        ("log(dpo", "(dpo", "`log`"),
    ],
    "sample_groups": [
        ("[False] * len(prompt)", "[True] * len(prompt)", "marked the prompt"),
        ("decode(reply", "decode(prompt + reply", "the prompt too"),
        ("eos_token_id)", "eos_token_id, 0)", "all equal"),
        ('["input_ids"]', "", "returns a dict"),
        (
            "generate(model, prompts, 56, tokenizer.eos_token_id)",
            "[model.generate(torch.tensor([p]), max_new_tokens=56, do_sample=True)[0, len(p):].tolist() for p in prompts]",
            "top_k=0",
        ),
        ("tokenizer.eos_token_id", "2", "another end token"),
        ("[True] * len(reply)", "[t != tokenizer.pad_token_id for t in reply]", "padding token"),
        (
            'apply_chat_template(chat, add_generation_prompt=True)["input_ids"]',
            r'encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n")',
            "system prompt",
        ),
    ],
    "row_advantages": [
        ("view(-1, size)", "view(1, -1)", "mixes the groups"),
        ("view(-1, size)", "view(size, -1)", "groups of `size`"),
        ("return ", "return -", "flipped"),
    ],
    "grpo_update": [
        NO_ZERO,
        FLIPPED,
        ("logits[:, :-1]", "logits[:, 1:]", "logits are off by one"),
        ("written[:, 1:]", "written[:, :-1]", "mask is off by one"),
        ("log_probs.detach()", "log_probs", "through the old"),
        ("if old_log_probs is None", "if True", "renewed"),
        ("0.2, 0.2", "0.8, 1.2", "distances from 1"),
        (
            "        optimizer.step()\n",
            "        optimizer.step()\n    raise NotImplementedError\n",
            "stub's `raise`",
        ),
        ("written[:, 1:]", "attention[:, 1:]", "includes the prompt"),
        ("written[:, 1:]", "(written | ~attention)[:, 1:]", "includes the padding"),
        ("0.2, 0.2", "9.0, 9.0", "did not clip"),
    ],
    "train_grpo": [
        ("sum(rewards) / len(rewards)", "sum(rewards)", "near 0.5"),
        ("range(steps)", "range(1)", "`log`"),
        ("model, optimizer,", "model, torch.optim.Adam(model.parameters(), 1e-4),", "Make it once"),
    ],
    "sample_useful_groups": [
        ("min(group) < max(group)", "True", "all equal"),
        ("every_reward += rewards", "every_reward = kept_rewards", "only the kept"),
        ("range(4)", "range(9)", "4 rounds"),
    ],
    "split_by_tokens": [
        (
            "(len(parts[-1]) + 1) * lengths[number]",
            "sum(lengths[n] for n in [*parts[-1], number])",
            "padding",
        ),
        ("key=lambda number: lengths[number]", "key=abs", "budget of 10"),
    ],
    "accumulate_update": [
        NO_ZERO,
        FLIPPED,
        ("/ n_tokens", "/ written.sum()", "its own tokens"),
        ("loss.backward()", "optimizer.zero_grad(); loss.backward()", "last micro-batch"),
        ("split_by_tokens(rows, budget)", "[list(range(len(rows)))]", "budget"),
        ("parameters(), 1.0)", "parameters(), 1e9)", "Clip"),
    ],
    "train_dapo": [
        ("log(mean)", "log(len(rows))", "near 0.5"),
        ("log(mean)", "rows and log(mean)", "the log of a step"),
    ],
    "run_calls": [
        (' and call.name == "calculator"', "", "expected an error"),
        ('results.append("Error: call calculator with an expression.")', "pass", "expected an"),
    ],
    "result_tokens": [
        ("encode(after", "encode(after[1:]", "line break"),
        ("add_generation_prompt=True", "add_generation_prompt=False", "next header"),
        (" + tokenizer.eos_token", "", "repeated the end token"),
        (", add_special_tokens=False", "", "start token"),
    ],
    "play_agents": [
        ("[False] * len(read)", "[True] * len(read)", "tool's output"),
        ("[False] * len(prompt", "[True] * len(prompt", "marked the prompt"),
        (" and turn < 3", "", "is the fourth"),
        (" and reply[-1] == tokenizer.eos_token_id", "", "no end token"),
    ],
    "train_agent": [
        ("sum(rewards) / len(rewards)", "sum(rewards)", "near 0.5"),
        ("range(steps)", "range(1)", "`log`"),
    ],
    "view_text": [
        ("column - 3", "3 - column", "swapped"),
        ('view["image"].tolist()', 'view["image"].swapaxes(0, 1).tolist()', "column comes first"),
        ("COUNTS[n]", "n", "as words"),
        ("sorted(seen)", "seen", "nearest thing first"),
        ("abs(right), right,", "abs(right), -right,", "left comes before"),
        ('view["mission"], ', "", "mission"),
    ],
    "open_room": [
        ("seed=seed", "", "reset(seed=seed)"),
        (", max_steps=8", "", "max_steps=8"),
    ],
    "take_move": [
        ("float(reward > 0)", "reward", "late win"),
        ("terminated or truncated", "terminated", "truncated"),
        ("terminated or truncated", "truncated", "terminated"),
    ],
    "play_rooms": [
        (" - known.keys()", "", "a text twice"),
        ("torch.multinomial(known[now[i]], 1)", "known[now[i]].argmax()", "same move"),
        ("policy(new)", "[policy([text])[0] for text in new]", "all at once"),
        ("policy(new)", "policy(new).flip(0)", "probability was 0"),
        ("if is_over:", "if len(moves[i]) == 8:", "after its episode was over"),
    ],
    "move_log_probs": [
        ('"left", return', '"right", return', "Pad on the left"),
        ("position_ids=positions, ", "", "Pass position_ids"),
        ("encode(word)", "encode(word.strip())", "Keep the space"),
        ("[:, -1, words].log_softmax(dim=-1)", "[:, -1].log_softmax(-1)[:, words]", "those alone"),
        ("list(dict.fromkeys(texts))", "texts", "each text once"),
        ("logits_to_keep=1, ", "", "logits_to_keep"),
        ("log_softmax(dim=-1)", "log_softmax(dim=-1).detach()", "no gradient"),
    ],
    "move_advantages": [
        ("reversed(range(len(moves)))", "range(len(moves))", "those that follow"),
        (" * gamma**later", "", "did not discount"),
        (" + of_steps", "", "step advantage"),
        ("torch.tensor(shared) + ", "", "episode's advantage"),
    ],
    "walker_loss": [
        ("return -", "return ", "flipped"),
        ("entropy = -", "entropy = ", "wrong sign"),
        ("* entropy", "* entropy.detach()", "through your entropy"),
        (".mean()", ".sum()", "not the sum"),
    ],
    "train_walker": [
        NO_ZERO,
        FLIPPED,
        ("torch.no_grad()", "", "no_grad"),
        (".exp()", "", "probabilities"),
        ("requires_grad_(False)", "requires_grad_(True)", "Freeze"),
        ("min(step + 1, 4)", "4", "must rise"),
        ("0.8)", "1.0)", "gamma of 0.8"),
        ("0.3)", "0.0)", "bonus of 0.3"),
        ("parameters(), 1.0)", "parameters(), 1e9)", "Clip"),
        ("8], 0.8) for i in range(0, 32, 8)", "32], 0.8) for i in [0]", "its own room"),
    ],
}

# Whole bodies, written in another way than the reference.
RIGHT = {
    "play_rooms": """
        live = {n: open_room(seed) for n, seed in enumerate(seeds)}
        logs, known = [[[], [], 0.0] for _ in seeds], {}
        for _ in range(8):
            new = list(dict.fromkeys(text for _, text in live.values() if text not in known))
            known |= dict(zip(new, policy(new))) if new else {}
            for n, (room, text) in list(live.items()):
                move = torch.distributions.Categorical(known[text]).sample().item()
                after, reward, done = take_move(room, move)
                logs[n] = [logs[n][0] + [text], logs[n][1] + [move], reward]
                live[n] = room, after
                if done:
                    del live[n]
        return [tuple(log) for log in logs]
    """,
    "train_walker": """
        model.get_input_embeddings().weight.requires_grad = False
        weights = [w for w in model.parameters() if w.requires_grad]
        optimizer = torch.optim.Adam(weights, lr=4e-5)
        warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min(1, (n + 1) / 4))
        for _ in range(steps):
            with torch.no_grad():
                rooms = sorted(random.sample(seeds, 4) * 8)
                played = play_rooms(lambda t: move_log_probs(model, tokenizer, t).exp(), rooms)
            texts, moves, rewards = zip(*played)
            advantages = [move_advantages(played[8 * n : 8 * n + 8], 0.8) for n in range(4)]
            log_probs = move_log_probs(model, tokenizer, sum(texts, []))
            walker_loss(log_probs, sum(moves, []), torch.cat(advantages), 0.3).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1)
            optimizer.step()
            optimizer.zero_grad()
            warm_up.step()
            log(sum(rewards) / 32)
    """,
    "play_episode": """
        seen, taken, paid = [env.reset()[0].tolist()], [], []
        while True:
            logits = policy(torch.tensor([seen[-1]]))
            taken.append(torch.distributions.Categorical(logits=logits).sample().item())
            result = env.step(taken[-1])
            paid.append(result[1])
            if result[2] or result[3]:
                return torch.tensor(seen), torch.tensor(taken), paid
            seen.append(result[0].tolist())
    """,
    "reinforce_update": """
        weights = whiten(torch.tensor([g for e in episodes for g in discounted_returns(e[2], gamma)]))
        costs = [nn.functional.cross_entropy(policy(o), a, reduction="none") for o, a, _ in episodes]
        (torch.cat(costs) * weights).mean().backward()
        nn.utils.clip_grad_norm_(policy.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    """,
    "ppo_epochs": """
        import random
        for _ in range(epochs):
            order = random.sample(range(len(batch["action"])), len(batch["action"]))
            for start in range(0, len(order), size):
                b = {name: field[order[start : start + size]] for name, field in batch.items()}
                optimizer.zero_grad()
                new = actor(b["observation"]).log_softmax(1).gather(1, b["action"][:, None])[:, 0]
                ratio, a = (new - b["log_prob"]).exp(), whiten(b["advantage"])
                torch.max(-ratio * a, -ratio.clamp(0.8, 1.2) * a).mean().backward()
                values = critic(b["observation"]).flatten()
                (nn.functional.mse_loss(values, b["return"]) / 2).backward()
                optimizer.step()
    """,
    "generate": """
        logits, cache, attention = read_prompts(model, prompts)
        columns, ended = [], torch.zeros(len(prompts), dtype=torch.bool)
        while True:
            if temperature and top_p < 1:
                kept = top_p_filter((logits / temperature).softmax(-1), top_p) > 0
                logits = logits.masked_fill(~kept, -torch.inf)
            noise = -torch.rand_like(logits).log().neg().log()
            columns.append((logits + temperature * noise).argmax(-1))
            ended |= columns[-1] == end
            if ended.all() or len(columns) == max_tokens:
                rows = torch.stack(columns, 1).tolist()
                return [r[: r.index(end) + 1] if end in r else r for r in rows]
            logits, cache, attention = read_tokens(model, columns[-1], cache, attention)
    """,
    "sft_update": """
        ids, attention, written = pad_rows(rows)
        model.train()
        model.zero_grad()
        loss = model(ids, attention_mask=attention, labels=ids.masked_fill(~written, -100)).loss
        loss.backward()
        optimizer.step()
        return float(loss)
    """,
    "dpo_update": """
        good, bad = pad_rows(chosen), pad_rows(rejected)
        new = [written_log_probs(model, *side).sum(1) for side in (good, bad)]
        old = [written_log_probs(reference, *side).sum(1).detach() for side in (good, bad)]
        margin = beta * (new[0] - old[0] - new[1] + old[1])
        loss = torch.nn.functional.softplus(-margin).mean() - new[0].sum() / good[2].sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()
    """,
    "sample_groups": """
        rows, rewards = [], []
        for question, truth in tasks:
            chat = [{"role": "user", "content": question}]
            ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
            for _ in range(size):
                whole = model.generate(torch.tensor([ids]), max_new_tokens=56, do_sample=True, top_k=0)[0]
                rows.append((whole.tolist(), [t >= len(ids) for t in range(len(whole))]))
                text = tokenizer.decode(whole[len(ids) :], skip_special_tokens=True)
                rewards.append(reward(text, truth))
        return rows, rewards
    """,
    "grpo_update": """
        def of(ids, mask):
            ids = torch.tensor(ids)
            table = model(ids[None]).logits[0, :-1].log_softmax(-1)
            return table.gather(1, ids[1:, None])[torch.tensor(mask[1:]), 0]

        with torch.no_grad():
            olds = [of(*row) for row in rows]
        for _ in range(epochs):
            for row, old, a in zip(rows, olds, advantages):
                ratio = (of(*row) - old).exp()
                gain = torch.min(ratio * a, ratio.clamp(0.8, 1.2) * a).sum()
                (-gain / sum(map(len, olds))).backward()
            optimizer.step()
            optimizer.zero_grad()
    """,
    "play_agents": """
        rows, texts = [], []
        for question in questions:
            chat = [{"role": "user", "content": question}]
            ids = tokenizer.apply_chat_template(chat, tools=SCHEMAS, add_generation_prompt=True)
            ids = ids["input_ids"]
            mask = [False] * len(ids)
            for left in (3, 2, 1, 0):
                (reply,) = generate(model, [ids], 24, tokenizer.eos_token_id)
                ids, mask = ids + reply, mask + [True] * len(reply)
                text = tokenizer.decode(reply, skip_special_tokens=True)
                if not (left and run_calls(text) and tokenizer.eos_token_id in reply):
                    break
                ids = ids + result_tokens(tokenizer, run_calls(text))
                mask += [False] * (len(ids) - len(mask))
            rows.append((ids, mask))
            texts.append(text)
        return rows, texts
    """,
}
