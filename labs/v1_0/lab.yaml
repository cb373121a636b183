title: The capstone
notebooks:
  v1_0_1_capstone: [shop_tools, customer_reply, shop_reward, shop_env, demonstrate]
